#include "agent/preload/preloader.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "agent/processes/inheritance.hpp"
#include "agent/processes/process_tree.hpp"
#include "base/text.hpp"
#include "base/wire.hpp"
#include "link/local_socket.hpp"

namespace platoon::agent {
namespace {

// Ample for imports from a cold network file system.
constexpr std::chrono::seconds kImportTimeout{300};
constexpr std::size_t kImportLogBytes = std::size_t{256} << 10;
constexpr std::chrono::seconds kImportLookInterval{1};

// Each run of a sweep reaches a .venv through its own copy, which the server outlasts.
void bypass_private_copy(ServerSpec& spec) {
  if (!spec.path.starts_with(spec.folder + "/")) return;
  const std::filesystem::path path = spec.path;
  std::error_code missing;
  const std::filesystem::path folder = std::filesystem::canonical(path.parent_path(), missing);
  if (!missing) spec.interpreter.front() = spec.path = folder / path.filename();
}

}  // namespace

Preloader::Preloader(EventLoop& loop, Children& children,
                     std::function<void(const link::ToLauncher&)> report)
    : loop_(loop), children_(children), report_(std::move(report)), import_timer_(loop) {
  // The agent of a user's controller inherits a server too, and is never told to use it.
  if (inheritance().server_socket) set_exempt(inheritance().server_pid, true);
}

void Preloader::begin(const link::Preload& preload, const SpawnRequest& worker,
                      std::int64_t host_timeout_ms) {
  if (server_) return;
  Inheritance& inherited = inheritance();
  // Without its socket, a server that turns out to be of no use exits.
  Fd server_socket = std::move(inherited.server_socket);
  set_exempt(inherited.server_pid, false);
  if (!inherited.why_unfit.empty()) return say_cold(inherited.why_unfit);
  try {
    command_ = python_command_of(worker);
  } catch (const std::runtime_error& error) {
    return say_cold(error.what());
  }
  preload_ = preload;
  advice_ = {{command_.path, command_.interpreter, preload.variables, worker.folder, worker.limits,
              preload.modules},
             host_timeout_ms};
  advice_.spec.environment.insert(worker.environment.begin(), worker.environment.end());
  if (inherited.queue_socket) bypass_private_copy(advice_.spec);
  server_.emplace(
      loop_, children_, advice_.spec, ForkServer::Scope::job,
      ForkServer::Handlers{[this](const std::string& reason) { say_cold(reason); },
                           [this](const std::string& module) { advise_queue({}, module); },
                           [this](const std::string& reason) {
                             // With --linger, the shared server starts anew and so suits the next
                             // launch.
                             if (preload_.is_sweeps_run) say_cold(reason);
                             advice_.is_stale = true;
                             advise_queue({}, "");
                           }});
  server_socket ? server_->adopt(inherited.server_pid, std::move(server_socket))
                : server_->launch();
  advise_queue({}, "");
}

void Preloader::advise_queue(std::vector<std::string> learned, std::string unlearned) {
  const Fd& queue = inheritance().queue_socket;
  if (!queue) return;
  advice_.learned = std::move(learned);
  advice_.unlearned = std::move(unlearned);
  link::local_socket::send(queue.get(), "advice", memory_file_of(wire::encode(advice_)).get());
  advice_.is_stale = false;
}

void Preloader::learn(const link::ImportsLearned& learned) {
  if (server_ && preload_.may_restart) server_->learn(learned.modules);
}

ForkServer::Pending Preloader::fork_worker(const SpawnRequest& request, int pmi_socket,
                                           bool is_watched, std::function<void(ExitStatus)> on_exit,
                                           std::function<void(Child)> on_done) {
  if (!server_ || !server_->why_unfit().empty()) return nullptr;
  // The script's arguments may differ from worker to worker; see link::WorkerSpec.
  PythonCommand own = command_;
  const auto count = std::min(own.arguments.size(), request.arguments.size() - 1);
  std::copy_n(request.arguments.rbegin(), count, own.arguments.rbegin());
  std::copy_n(request.arguments.rbegin(), count, own.words.rbegin());
  ForkServer::Order order{.kind = "worker",
                          .fields = {{"words", own.words},
                                     {"mode", {command_.mode}},
                                     {"target", {command_.target}},
                                     {"arguments", own.arguments},
                                     {"environment", entries_of(request.environment)},
                                     {"folder", {std::filesystem::absolute(request.folder)}},
                                     {"cpus", {}}},
                          .descriptors = {{"input", request.input},
                                          {"output", request.output},
                                          {"error", request.error},
                                          {"pmi", pmi_socket}},
                          .timeout = kImportTimeout,
                          .on_exit = on_exit,
                          .on_done = std::move(on_done)};
  for (const int cpu : request.cpus) order.fields["cpus"].push_back(std::to_string(cpu));
  if (is_watched && (preload_.may_restart || inheritance().queue_socket)) {
    import_log_ = make_shared_memory(kImportLogBytes);
    import_log_read_ = 0;
    order.descriptors["imports"] = import_log_.get();
    order.on_exit = [this, on_exit = std::move(on_exit)](ExitStatus status) {
      import_timer_.cancel();
      while (read_imports()) {
      }
      pass_imports_on();
      on_exit(status);
    };
    watch_imports();
  }
  return server_->fork(std::move(order));
}

// Returns whether there were any.
bool Preloader::read_imports() {
  char buffer[16384];
  const ssize_t count =
      ::pread(import_log_.get(), buffer, sizeof buffer, static_cast<off_t>(import_log_read_));
  std::string_view lines(buffer, std::max<ssize_t>(count, 0));
  lines = lines.substr(0, lines.find('\0'));
  lines = lines.substr(0, lines.rfind('\n') + 1);
  import_log_read_ += lines.size();
  for (std::string& module : nonblank_lines(lines)) new_imports_.push_back(std::move(module));
  return !lines.empty();
}

// The server imports only once the worker has paused in doing so, and so does not delay its start.
void Preloader::watch_imports() {
  import_timer_.start(kImportLookInterval, [this] {
    if (!read_imports()) pass_imports_on();
    watch_imports();
  });
}

void Preloader::pass_imports_on() {
  if (new_imports_.empty()) return;
  const link::ImportsLearned learned{std::exchange(new_imports_, {})};
  learn(learned);
  advise_queue(learned.modules, "");
  if (preload_.may_restart) report_(learned);
}

}  // namespace platoon::agent
