#include "launcher/hosts/sync/folder_listing.hpp"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <thread>
#include <unordered_set>

#include <fmt/core.h>

#include "base/text.hpp"
#include "launcher/hosts/launcher_cache.hpp"

namespace platoon::launcher {
namespace {

namespace fs = std::filesystem;
using PathSet = std::unordered_set<std::string>;

constexpr std::size_t kMaxListBytes = std::size_t{1} << 30;

// A --workdir inside the folder must not be copied into itself, and a launch from a home folder
// must not replace the host's SSH keys.
PathSet never_copied(const config::Plan& plan) {
  PathSet paths{".ssh"};
  const std::string& logs = plan.log_dir.value;
  for (const std::string& path : {logs, logs + "/" + plan.name.value, plan.workdir.value}) {
    std::error_code ignored;
    paths.insert(fs::relative(path, fs::current_path(ignored), ignored));
  }
  return paths;
}

// The name in a line of `rsync --list-only`. It follows the time, and has odd bytes as \#OOO.
std::string name_listed_in(const std::string& line) {
  const std::size_t minutes = line.find(':');
  if (minutes == std::string::npos) return "";
  std::string name;
  for (std::size_t at = minutes + std::size(":00:00"); at < line.size(); ++at) {
    const char* digits = line.data() + at + 2;
    unsigned char byte = 0;
    const bool is_escape = at + 5 <= line.size() && line.compare(at, 2, "\\#") == 0 &&
                           std::from_chars(digits, digits + 3, byte, 8).ptr == digits + 3;
    name += is_escape ? static_cast<char>(byte) : line[at];
    if (is_escape) at += 4;
  }
  return name;
}

}  // namespace

// Which paths to list. These are sets, since rsync would try every pattern on every file.
struct FolderLister::Selection {
  PathSet left_out;
  std::optional<PathSet> only;

  bool takes(const std::string& path, const fs::path& name) const {
    return name != ".git" && name != "PLATOON_LOGS" && !left_out.contains(path) &&
           (!only || only->contains(path));
  }

  std::vector<ListedFile> list() const {
    std::vector<ListedFile> files;
    add_content("", files);
    for (std::size_t at = 0; at < files.size(); ++at) {
      if (files[at].state.kind != link::FileState::Kind::folder) continue;
      add_content(files[at].path + "/", files);
    }
    return files;
  }

  void add_content(const std::string& folder, std::vector<ListedFile>& files) const {
    using FileKind = link::FileState::Kind;
    std::error_code error;
    for (fs::directory_iterator entry("./" + folder, error), end; !error && entry != end;
         entry.increment(error)) {
      const fs::path name = entry->path().filename();
      std::string path = folder + name.native();
      if (!takes(path, name)) continue;
      const link::FileState state = link::state_of_file(path);
      if (state.kind == FileKind::none || state.kind == FileKind::other) continue;
      files.push_back({std::move(path), state});
    }
    if (!error || error == std::errc::no_such_file_or_directory) return;
    throw ProblemError(Problem::Code::sync_failed,
                       fmt::format("cannot read ./{} on the launcher: {}", folder, error.message()),
                       "make it readable, or add it to .gitignore");
  }
};

bool FolderListing::covers(const std::string& path) const {
  return std::ranges::any_of(files, [&](const ListedFile& file) {
    return file.path == path ||
           (file.state.kind == link::FileState::Kind::symlink && path.starts_with(file.path + "/"));
  });
}

SpawnRequest launchers_rsync(const Environment& environment, std::vector<std::string> arguments) {
  const auto path = find_system_program("rsync", environment);
  if (!path) {
    throw ProblemError(Problem::Code::sync_failed, "there is no rsync on the launcher",
                       "install it");
  }
  arguments.insert(arguments.begin(), "rsync");
  return {*path, std::move(arguments), environment};
}

FolderLister::FolderLister(Connector& connector, OnDone on_done)
    : connector_(connector), on_done_(std::move(on_done)), mailbox_(connector.loop) {
  or_fail([this] { ask_git(); });
}

void FolderLister::or_fail(const Callback& step) {
  try {
    step();
  } catch (const std::runtime_error& error) {
    mailbox_.sender()([on_done = on_done_, found = problem_of(error, Problem::Code::sync_failed)] {
      on_done({.problem = found});
    });
  }
}

// The list goes to a file in memory, since Children keeps only the end of a tool's output.
void FolderLister::run_listing_tool(
    SpawnRequest request, std::function<void(const ExitStatus&, const std::string&)> on_listed) {
  const auto list = std::make_shared<Fd>(make_shared_memory(0));
  request.output = list->get();
  tool_ = connector_.children.run_tool(
      std::move(request), [this, list, on_listed = std::move(on_listed)](const ToolResult& result) {
        or_fail([&] {
          on_listed(result.status,
                    read_file(fmt::format("/proc/self/fd/{}", list->get()), kMaxListBytes));
        });
      });
}

// Only git knows all its rules: negations, the user's own file, and tracked files that match one.
void FolderLister::ask_git() {
  const auto git = find_system_program("git", connector_.environment);
  if (!git) return ask_rsync();
  const SpawnRequest request{
      *git,
      {"git", "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"},
      connector_.environment};
  run_listing_tool(request, [this](const ExitStatus& status, const std::string& ignored) {
    // If git ignores the whole folder, its list is of no use.
    if (!status.succeeded() || ignored.starts_with("./")) return ask_rsync();
    Selection selection;
    for (std::string& path : split(ignored, '\0')) {
      if (path.ends_with('/')) path.pop_back();
      selection.left_out.insert(std::move(path));
    }
    walk(std::move(selection));
  });
}

void FolderLister::ask_rsync() {
  const SpawnRequest request = launchers_rsync(
      connector_.environment, {"--list-only", "--recursive", "--exclude=.git",
                               "--exclude=PLATOON_LOGS", "--filter=:- .gitignore", "./"});
  run_listing_tool(request, [this](const ExitStatus& status, const std::string& lines) {
    // The walk explains a folder that cannot be read, and passes over a file that has vanished.
    if (!status.succeeded() && status.code != kSomeFilesFailed &&
        status.code != kSomeFilesVanished) {
      throw ProblemError(Problem::Code::sync_failed,
                         "rsync " + status.describe() + " as it listed the launcher's folder",
                         "check that `rsync --list-only --recursive .` works");
    }
    PathSet listed;
    for (const std::string& line : split(lines, '\n')) listed.insert(name_listed_in(line));
    walk({.only = std::move(listed)});
  });
}

// A large folder on a network's disk would hold up the heartbeats, so this has a thread. That may
// outlive the lister.
void FolderLister::walk(Selection selection) {
  selection.left_out.merge(never_copied(connector_.plan));
  // The history is that of the hosts' folder, to which several checkouts may be copied in turn.
  std::thread([selection = std::move(selection), post = mailbox_.sender(), on_done = on_done_,
               history =
                   cache_file(connector_.environment, "sync", connector_.plan.workdir.value)] {
    const auto listing = std::make_shared<FolderListing>();
    try {
      listing->files = selection.list();
      recall_versions(listing->files, history);
    } catch (const std::exception& error) {
      listing->problem = problem_of(error, Problem::Code::sync_failed);
    }
    post([on_done, listing] { on_done(std::move(*listing)); });
  }).detach();
}

}  // namespace platoon::launcher
