#pragma once

#include <optional>
#include <string>

namespace platoon::launcher {

// Reads standard input for --stdin, one piece each time that the job wants one.
class InputReader {
 public:
  void want() { is_wanted_ = true; }

  struct Wakening {
    bool socket_is_readable = false;
    std::optional<std::string> input;  // empty text: it has ended
  };
  // Waits for input that is wanted, or for `socket`, but may return with neither. A negative
  // timeout is none.
  Wakening wait(int socket, int timeout_ms);

 private:
  bool is_wanted_ = false;
};

}  // namespace platoon::launcher
