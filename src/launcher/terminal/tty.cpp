#include "launcher/terminal/tty.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "base/environment.hpp"
#include "base/fd.hpp"
#include "base/text.hpp"
#include "config/messages.hpp"

namespace platoon::launcher {
namespace {

Fd open_terminal() { return Fd(::open("/dev/tty", O_RDWR | O_CLOEXEC)); }

winsize size_of(int fd) {
  winsize size{};
  ::ioctl(fd, TIOCGWINSZ, &size);
  return size.ws_row > 0 && size.ws_col > 0 ? size : winsize{.ws_row = 24, .ws_col = 80};
}

TypedAnswer read_line(int terminal, const termios& mode, int job,
                      const std::function<bool()>& is_withdrawn) {
  constexpr int kModeIntervalMs = 100;
  pollfd watched[] = {{terminal, POLLIN, 0}, {job, POLLRDHUP, 0}};
  while (::poll(watched, 2, kModeIntervalMs) <= 0) {
    if (is_withdrawn()) {
      ::tcflush(terminal, TCIFLUSH);
      write_all(terminal, "(no longer needed)");
      return {};
    }
    // After Ctrl-Z and `fg` the shell has turned the echo back on.
    ::tcsetattr(terminal, TCSANOW, &mode);
  }
  if (watched[1].revents != 0) return {};
  char line[4096];  // the most that the kernel lets a line hold
  const ssize_t count = TEMP_FAILURE_RETRY(::read(terminal, line, sizeof line));
  if (count <= 0 || line[count - 1] != '\n') return {};
  return {true, std::string(line, count - 1)};
}

}  // namespace

bool has_terminal() {
  // A caller that has redirected both standard input and error does not expect a question.
  static const bool is_there =
      (::isatty(STDIN_FILENO) != 0 || ::isatty(STDERR_FILENO) != 0) && open_terminal();
  return is_there;
}

bool prints_to_screen() {
  static const bool is_so = is_screen(STDOUT_FILENO) && is_screen(STDERR_FILENO);
  return is_so;
}

TypedAnswer ask_on_terminal(const Question& question, int job,
                            const std::function<bool()>& is_withdrawn) {
  const Fd terminal = open_terminal();
  termios before{};
  if (::tcgetattr(terminal.get(), &before) != 0) return {};
  termios mode = before;
  mode.c_lflag |= ICANON;
  if (question.is_secret) mode.c_lflag &= ~ECHO;
  // TCSAFLUSH drops what was typed ahead, which was not meant as this answer. In the background,
  // the call stops this process until `fg`.
  ::tcsetattr(terminal.get(), TCSAFLUSH, &mode);
  write_all(terminal.get(), question.text);
  TypedAnswer answer = read_line(terminal.get(), mode, job, is_withdrawn);
  if (question.is_secret || !answer.is_given) write_all(terminal.get(), "\n");
  ::tcsetattr(terminal.get(), TCSANOW, &before);
  return answer;
}

bool is_screen(int fd) {
  static const bool is_dumb = value_of(current_environment(), "TERM") == "dumb";
  return !is_dumb && ::isatty(fd) != 0;
}

bool takes_colour(int fd) {
  static const bool is_refused = !value_of(current_environment(), "NO_COLOR").empty();
  return !is_refused && is_screen(fd);
}

bool is_in_foreground(int fd) {
  const pid_t group = ::tcgetpgrp(fd);
  return group < 0 || group == ::getpgrp();
}

int height_of(int fd) { return size_of(fd).ws_row; }
int width_of(int fd) { return size_of(fd).ws_col; }

std::string printable_lines(const std::string& lines) {
  std::vector<std::string> rows = split(lines, '\n');
  for (std::string& row : rows) {
    if (row.ends_with('\r')) row.pop_back();  // ssh ends its lines so
    std::vector<std::string> cells = split(row, '\t');
    for (std::string& cell : cells) cell = config::printable(cell);
    row = join(cells, "\t");
  }
  return join(rows, "\n");
}

std::string coloured(const std::string& text, const char* colour) {
  return std::string("\033[") + colour + "m" + text + kPlain;
}

std::string cut_to(const std::string& line, int width) {
  std::size_t last_column = 0;
  int columns = 0;
  for (std::size_t i = 0; i < line.size(); ++i) {
    if (line.compare(i, 2, "\033[") == 0) {
      for (i += 2; i < line.size() && line[i] < '@';) ++i;
    } else if ((line[i] & 0xC0) != 0x80) {
      if (++columns > width)
        return line.substr(0, last_column) + (line.find('\033') < i ? kPlain : "") + ">";
      last_column = i;
    }
  }
  return line;
}

std::string unwrapped(const std::string& lines, int width) {
  std::vector<std::string> rows = split(lines, '\n');
  for (std::string& row : rows) row = cut_to(row, width);
  return "\033[?7l" + join(rows, "\n") + "\033[?7h";
}

}  // namespace platoon::launcher
