#pragma once

// Reads standard input for --stdin, one piece each time that the job asks for one.

#include <optional>
#include <string>

namespace platoon::launcher {

class InputReader {
 public:
  void want() { is_wanted_ = true; }

  struct WaitResult {
    bool socket_is_readable = false;
    std::optional<std::string> input;  // empty text: the input has ended
  };
  // Waits for input, if `want` has asked for some, or for `socket`. It may return with neither. A
  // negative timeout means no limit.
  WaitResult wait(int socket, int timeout_ms);

 private:
  bool is_wanted_ = false;
};

}  // namespace platoon::launcher
