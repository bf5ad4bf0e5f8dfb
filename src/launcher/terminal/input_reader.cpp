#include "launcher/terminal/input_reader.hpp"

#include <poll.h>
#include <unistd.h>

#include "base/fd.hpp"
#include "launcher/terminal/tty.hpp"

namespace platoon::launcher {

InputReader::Wakening InputReader::wait(int socket, int timeout_ms) {
  // A read of the terminal from the background would stop this process, and so the job's output.
  // Nothing tells of the return to the foreground.
  constexpr int kForegroundIntervalMs = 200;
  const bool may_read = is_wanted_ && is_in_foreground(STDIN_FILENO);
  if (is_wanted_ && !may_read && timeout_ms < 0) timeout_ms = kForegroundIntervalMs;
  pollfd watched[] = {{socket, POLLIN, 0}, {may_read ? STDIN_FILENO : -1, POLLIN, 0}};
  ::poll(watched, 2, timeout_ms);

  Wakening wakening{watched[0].revents != 0};
  if (watched[1].revents == 0 || !is_in_foreground(STDIN_FILENO)) return wakening;
  char buffer[32768];
  const ssize_t count = ::read(STDIN_FILENO, buffer, sizeof buffer);
  if (count < 0 && may_retry()) return wakening;
  is_wanted_ = false;
  wakening.input.emplace(buffer, count < 0 ? 0 : count);
  return wakening;
}

}  // namespace platoon::launcher
