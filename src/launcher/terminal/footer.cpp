#include "launcher/terminal/footer.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>

#include <fmt/core.h>

#include "base/fd.hpp"
#include "base/text.hpp"
#include "launcher/terminal/tty.hpp"

namespace platoon::launcher {
namespace {

constexpr std::string_view kErase = "\r\033[J";

// For signal handlers: the screen that has rows on it, or -1.
std::atomic<int> drawn_on = -1;

void erase_and_pass_on(int signal) {
  const int saved_errno = errno;
  const int screen = drawn_on.exchange(-1);
  if (screen >= 0 && is_in_foreground(screen)) write_all(screen, kErase);
  std::raise(signal);
  Footer::erase_on(signal);
  errno = saved_errno;
}

}  // namespace

void Footer::erase_on(int signal) {
  struct sigaction action {};
  ::sigaction(signal, nullptr, &action);
  if (action.sa_handler == SIG_IGN) return;
  action.sa_handler = erase_and_pass_on;
  action.sa_flags = SA_RESETHAND | SA_NODEFER | SA_RESTART;
  ::sigaction(signal, &action, nullptr);
}

int Footer::screen() {
  if (is_screen(STDERR_FILENO)) return STDERR_FILENO;
  return is_screen(STDOUT_FILENO) ? STDOUT_FILENO : -1;
}

void Footer::draw(std::vector<std::string> rows) {
  if (fd_ < 0 || (rows.empty() && shown_.empty())) return;
  // While this process is in the background, the cursor belongs to the shell.
  if (!is_in_foreground(fd_)) return shown_.clear();
  const std::size_t most = std::max(2, height_of(fd_) / 2);
  if (rows.size() > most) {
    rows[most - 1] = fmt::format("... and {} more", rows.size() - (most - 1));
    rows.resize(most);
  }
  if (rows == shown_ && drawn_on >= 0) return;
  shown_ = std::move(rows);
  std::string text(kErase);
  if (!shown_.empty()) text += unwrapped(join(shown_, "\n"), width_of(fd_)) + '\r';
  if (shown_.size() > 1) text += fmt::format("\033[{}A", shown_.size() - 1);
  drawn_on = shown_.empty() ? -1 : fd_;
  write_all(fd_, text);
}

}  // namespace platoon::launcher
