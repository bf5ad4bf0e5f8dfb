#pragma once

#include <string>
#include <vector>

namespace platoon::launcher {

// Rows below a terminal's last line, which are redrawn in place. The cursor waits at their top, so
// erasing them never takes what another program has printed meanwhile.
class Footer {
 public:
  // Has `signal` erase the rows before it does what it would. Printing may block, so only a handler
  // is sure to run.
  static void erase_on(int signal);

  // Standard error, else standard output, else nowhere, which is -1.
  static int screen();

  // Rows are cut to the terminal's width, and take half its height at most.
  void draw(std::vector<std::string> rows);
  void erase() { draw({}); }

 private:
  int fd_ = screen();
  std::vector<std::string> shown_;
};

}  // namespace platoon::launcher
