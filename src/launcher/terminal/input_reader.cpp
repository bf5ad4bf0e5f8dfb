#include "launcher/terminal/input_reader.hpp"

#include <poll.h>
#include <unistd.h>

#include "base/fd.hpp"
#include "launcher/terminal/tty.hpp"

namespace platoon::launcher {

InputReader::WaitResult InputReader::wait(int socket, int timeout_ms) {
  // Reading the terminal from the background would stop this process, and so the job's output. No
  // event marks the return to the foreground, so this polls for it.
  constexpr int kForegroundIntervalMs = 200;
  const bool may_read = is_wanted_ && is_in_foreground(STDIN_FILENO);
  if (is_wanted_ && !may_read && timeout_ms < 0) timeout_ms = kForegroundIntervalMs;
  pollfd watched[] = {{socket, POLLIN, 0}, {may_read ? STDIN_FILENO : -1, POLLIN, 0}};
  ::poll(watched, 2, timeout_ms);

  WaitResult result{watched[0].revents != 0};
  if (watched[1].revents == 0 || !is_in_foreground(STDIN_FILENO)) return result;
  char buffer[32768];
  const ssize_t count = ::read(STDIN_FILENO, buffer, sizeof buffer);
  if (count < 0 && may_retry()) return result;
  is_wanted_ = false;
  result.input.emplace(buffer, count < 0 ? 0 : count);
  return result;
}

}  // namespace platoon::launcher
