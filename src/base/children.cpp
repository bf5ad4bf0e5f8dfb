#include "base/children.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

namespace platoon {
namespace {

// Keeps the end of what arrives on a pipe: a tool's last words are the ones that explain.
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

}  // namespace

Children::Children(EventLoop& loop) : loop_(loop) {
  loop.on_signal(SIGCHLD, [this] { reap(); });
}

Children::~Children() = default;

pid_t Children::start(const SpawnRequest& request, std::function<void(ExitStatus)> on_exit) {
  const pid_t pid = spawn(request);
  on_exit_.emplace(pid, std::move(on_exit));
  return pid;
}

pid_t Children::run_tool(SpawnRequest request, std::function<void(ToolResult)> on_exit) {
  Pipe output_pipe = make_pipe();
  Pipe error_pipe = make_pipe();
  if (request.output < 0) request.output = output_pipe.write.get();
  request.error = error_pipe.write.get();
  auto output = std::make_shared<Capture>(loop_, std::move(output_pipe.read));
  auto error = std::make_shared<Capture>(loop_, std::move(error_pipe.read));
  return start(request, [output, error, on_exit = std::move(on_exit)](ExitStatus status) {
    on_exit({status, output->finish(), error->finish()});
  });
}

bool Children::any() const {
  siginfo_t info{};
  return ::waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

void Children::reap() {
  int status = 0;
  pid_t pid = 0;
  while ((pid = ::waitpid(-1, &status, WNOHANG)) > 0) {
    if (auto entry = on_exit_.extract(pid)) entry.mapped()(ExitStatus::from_wait_status(status));
  }
  if (pid < 0 && on_none_left_) on_none_left_();
}

}  // namespace platoon
