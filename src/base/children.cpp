#include "base/children.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

namespace platoon {
namespace {

// Keeps the last bytes that arrive on a pipe, since a tool explains a failure at the end.
class Capture {
 public:
  Capture(EventLoop& loop, Fd fd) : fd_(loop, std::move(fd)) { watch(); }

  // Does not wait for the pipe's end, which a process that the tool left behind may hold open.
  std::string finish() {
    read_available();
    return std::move(text_);
  }

 private:
  static constexpr std::size_t kKeptBytes = std::size_t{1} << 20;

  void watch() {
    fd_.when_readable([this] {
      if (read_available()) watch();
    });
  }

  // False at the end of the pipe.
  bool read_available() {
    char buffer[65536];
    const ssize_t got = ::read(fd_.get(), buffer, sizeof buffer);
    if (got <= 0) return got < 0 && may_retry();
    text_.append(buffer, got);
    if (text_.size() > kKeptBytes) text_.erase(0, text_.size() - kKeptBytes);
    return true;
  }

  AsyncFd fd_;
  std::string text_;
};

struct ToolPipes {
  ToolPipes(EventLoop& loop, Fd output_pipe, Fd error_pipe)
      : output(loop, std::move(output_pipe)), error(loop, std::move(error_pipe)) {}

  Capture output;
  Capture error;
};

}  // namespace

void Child::signal(int number) const {
  if (pid() != 0) ::kill(pid(), number);
}

void Child::signal_group(int number) const {
  if (pid() != 0) ::kill(-pid(), number);
}

Children::Children(EventLoop& loop) : loop_(loop) {
  loop.on_signal(SIGCHLD, [this] { reap(); });
}

Children::~Children() = default;

Child Children::start(const SpawnRequest& request, std::function<void(ExitStatus)> on_exit) {
  Child child;
  child.state_ = std::make_shared<Child::State>(Child::State{spawn(request), std::move(on_exit)});
  running_[child.pid()] = {child.state_};
  return child;
}

Child Children::run_tool(SpawnRequest request, std::function<void(ToolResult)> on_exit) {
  Pipe output = make_pipe();
  Pipe error = make_pipe();
  if (request.output < 0) request.output = output.write.get();
  request.error = error.write.get();
  const auto pipes =
      std::make_shared<ToolPipes>(loop_, std::move(output.read), std::move(error.read));
  Child child = start(request, [pipes, on_exit = std::move(on_exit)](ExitStatus status) {
    on_exit({status, pipes->output.finish(), pipes->error.finish()});
  });
  running_[child.pid()].pipes = pipes;
  return child;
}

Child Children::adopt(pid_t pid, std::function<void(ExitStatus)> on_exit) {
  Child child;
  siginfo_t info{};
  if (::waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0) return child;
  child.state_ = std::make_shared<Child::State>(Child::State{pid, std::move(on_exit)});
  running_[pid] = {child.state_};
  // An inherited child may have exited before SIGCHLD was caught.
  if (info.si_pid != 0) ::raise(SIGCHLD);
  return child;
}

bool Children::any() const {
  siginfo_t info{};
  return ::waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

void Children::reap() {
  int status = 0;
  pid_t pid = 0;
  while ((pid = ::waitpid(-1, &status, WNOHANG)) > 0) {
    if (WIFSTOPPED(status)) continue;  // a thread of this process traces it
    const auto entry = running_.extract(pid);
    const auto child = entry ? entry.mapped().child.lock() : nullptr;
    if (!child) continue;
    child->pid = 0;
    std::exchange(child->on_exit, nullptr)(ExitStatus::from_wait_status(status));
  }
  if (on_reaped_) on_reaped_();
  if (pid < 0 && on_none_left_) on_none_left_();
}

}  // namespace platoon
