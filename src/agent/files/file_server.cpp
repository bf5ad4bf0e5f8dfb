#include "agent/files/file_server.hpp"

#include <optional>

#include "agent/files/environment_draft.hpp"
#include "agent/files/environment_store.hpp"
#include "agent/files/platform.hpp"
#include "agent/processes/background.hpp"
#include "link/files/file_socket.hpp"

namespace platoon::agent {
namespace {

class FileSession {
 public:
  FileSession(Fd socket, std::function<void(Fd)> hold)
      : socket_(std::move(socket)), hold_(std::move(hold)) {}

  void run() {
    try {
      while (true) {
        std::visit([this](const auto& request) { this->serve(request); },
                   socket_.receive<link::FileRequest>());
      }
    } catch (const std::exception& error) {
      socket_.send_problem(problem_of(error, Problem::Code::sync_failed));
    }
  }

 private:
  void serve(const link::ListFiles& request) {
    socket_.send(
        link::FilesListed{link::list_matches(request.folder, request.pattern), link::unix_ns()});
  }

  void serve(const link::LookUpFiles& request) {
    link::FilesListed listed;
    for (const std::string& path : request.paths) {
      try {
        listed.entries.push_back(link::entry_at(path, /*follows_link=*/true));
      } catch (const std::system_error&) {
        listed.entries.push_back({path});
      }
    }
    socket_.send(listed);
  }

  void serve(const link::HashFile& request) {
    socket_.send(link::FileHashed{link::hash_or_empty(request.path)});
  }

  void serve(const link::ReadFiles& request) {
    for (const std::string& path : request.paths) socket_.send_content(path);
  }

  void serve(const link::WriteFiles& request) {
    for (const link::FileEntry& entry : request.entries) {
      try {
        link::replace_entry(entry.path, entry,
                            [this](const link::TakeBytes& take) { socket_.receive_content(take); });
      } catch (const link::UnreadFile& error) {
        if (!error.has_vanished) throw;
      }
    }
    socket_.send(link::FilesWritten{});
  }

  void serve(const link::OpenEnvironment& request) {
    check_platform(request.platform);
    opening_ = request;
    const EnvironmentStore store(request.store);
    Fd use = store.use(request.name);
    if (!use && request.will_store) {
      draft_lock_ = store.lock_draft(request.name);
      use = store.use(request.name);
    }
    use ? send_opened(store, std::move(use)) : socket_.send(link::EnvironmentOpened{});
  }

  void serve(const link::StoreEnvironment& request) {
    if (!draft_lock_) throw wire::Malformed("told to store an environment that is not open");
    const EnvironmentStore store(opening_.store);
    EnvironmentDraft draft(store, opening_.name, request.manifest);
    const link::FilesWanted wanted{draft.reuse_files()};
    socket_.send(wanted);
    for (const std::uint32_t file : wanted.files) {
      draft.write(file, [this](const link::TakeBytes& take) { socket_.receive_content(take); });
    }
    send_opened(store, store.commit(opening_.name, request.manifest));
    store.remove_old(request.manifest.origin);
  }

  void serve(const link::ListEnvironments& request) {
    const EnvironmentStore store(request.store);
    const link::EnvironmentsListed listed{store.list()};
    if (request.removes_unused) {
      for (const link::StoredEnvironment& one : listed.environments) store.remove(one.name);
    }
    socket_.send(listed);
  }

  void send_opened(const EnvironmentStore& store, Fd use) {
    draft_lock_.close();
    hold_(std::move(use));
    const std::string root = store.root(opening_.name);
    socket_.send(link::EnvironmentOpened{root, link_libraries(opening_.platform, root)});
  }

  link::FileSocket socket_;
  std::function<void(Fd)> hold_;
  link::OpenEnvironment opening_;
  Fd draft_lock_;
};

}  // namespace

void FileServer::serve(Fd socket) {
  const auto hold = [this, post = mailbox_.sender()](Fd use) {
    post([this, held = std::make_shared<Fd>(std::move(use))] {
      environments_in_use_.push_back(std::move(*held));
    });
  };
  run_in_background(
      [session = std::make_shared<FileSession>(std::move(socket), hold)] { session->run(); });
}

}  // namespace platoon::agent
