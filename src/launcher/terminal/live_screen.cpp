#include "launcher/terminal/live_screen.hpp"

#include <poll.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <limits>
#include <map>

#include <fmt/core.h>

#include "base/text.hpp"
#include "launcher/exit_code.hpp"
#include "launcher/terminal/tty.hpp"

namespace platoon::launcher {
namespace {

// No event marks the return to the foreground.
constexpr int kBackgroundPauseMs = 200;

// Signal handlers use these two. The modes are valid while the flag is set.
termios shells_modes;
std::atomic<bool> has_changed_modes = false;

std::map<int, struct sigaction> displaced_actions;

// Keys then come without Enter, and do not show. In the background, the modes are the shell's.
void take_keys() {
  if (!is_in_foreground(STDIN_FILENO)) return;
  if (!has_changed_modes && ::tcgetattr(STDIN_FILENO, &shells_modes) != 0) return;
  has_changed_modes = true;
  termios modes = shells_modes;
  modes.c_lflag &= ~(ICANON | ECHO);
  modes.c_cc[VMIN] = 1;
  modes.c_cc[VTIME] = 0;
  ::tcsetattr(STDIN_FILENO, TCSANOW, &modes);
}

void restore_modes() {
  if (has_changed_modes.exchange(false) && is_in_foreground(STDIN_FILENO))
    ::tcsetattr(STDIN_FILENO, TCSANOW, &shells_modes);
}

void restore_modes_on(int signal) {
  struct sigaction action {};
  action.sa_flags = SA_RESETHAND | SA_NODEFER | SA_RESTART;
  action.sa_handler = [](int caught) {
    const int saved_errno = errno;
    restore_modes();
    std::raise(caught);
    restore_modes_on(caught);
    take_keys();
    errno = saved_errno;
  };
  ::sigaction(signal, &action, nullptr);
}

}  // namespace

LiveScreen::LiveScreen() : is_screen_(is_screen(STDOUT_FILENO)) {
  if (!is_screen_ || ::isatty(STDIN_FILENO) == 0) return;
  closing_ = make_pipe();
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGTSTP}) {
    ::sigaction(signal, nullptr, &displaced_actions[signal]);
    if (displaced_actions[signal].sa_handler != SIG_IGN) restore_modes_on(signal);
  }
  take_keys();
  key_reader_ = std::thread([this] { read_keys(); });
}

LiveScreen::~LiveScreen() {
  if (!key_reader_.joinable()) return;
  closing_.write.close();
  key_reader_.join();
  restore_modes();
  for (const auto& [signal, action] : displaced_actions) ::sigaction(signal, &action, nullptr);
}

std::size_t LiveScreen::lines() const {
  if (!is_screen_) return std::numeric_limits<std::size_t>::max();
  return std::max(height_of(STDOUT_FILENO) - 1, 1);
}

void LiveScreen::draw(const std::string& frame) {
  const std::lock_guard lock(drawing_);
  const bool is_first = !std::exchange(has_drawn_, true);
  std::string text = (is_first ? "" : "\n") + frame;
  if (is_screen_) {
    if (key_reader_.joinable()) take_keys();
    const std::size_t most = lines();
    std::vector<std::string> rows = split(frame, '\n');
    if (rows.size() > most + 1) {
      rows[most - 1] = fmt::format("... and {} more", rows.size() - most);
      rows.resize(most);
      rows.emplace_back();
    }
    // The screen's old content is scrolled away rather than erased, and the last frame stays.
    text = std::string(is_first ? most : 0, '\n') + "\033[H\033[K" +
           unwrapped(join(rows, "\n\033[K"), width_of(STDOUT_FILENO)) + "\033[J";
  }
  if (!write_all(STDOUT_FILENO, text)) throw_errno("cannot write to standard output");
}

void LiveScreen::read_keys() {
  // A handler must not run beside `draw`. With SIGTTIN blocked, a read in the background fails.
  sigset_t all;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
  while (true) {
    const bool may_read = is_in_foreground(STDIN_FILENO);
    pollfd watched[] = {{closing_.read.get(), POLLIN, 0},
                        {may_read ? STDIN_FILENO : -1, POLLIN, 0}};
    ::poll(watched, 2, may_read ? -1 : kBackgroundPauseMs);
    if (watched[0].revents != 0 || (watched[1].revents & ~POLLIN) != 0) return;
    char key = 0;
    if (watched[1].revents == 0 || ::read(STDIN_FILENO, &key, 1) != 1) continue;
    if (key != 'q' && key != 'Q') continue;
    const std::lock_guard lock(drawing_);
    restore_modes();
    ::_exit(kSuccess);
  }
}

}  // namespace platoon::launcher
