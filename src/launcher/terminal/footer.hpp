#pragma once

// The rows below a terminal's last line, where progress bars and the status line are redrawn in
// place. The cursor rests at their top, so erasing them never erases what another program has
// printed meanwhile.

#include <string>
#include <vector>

namespace platoon::launcher {

class Footer {
 public:
  // Makes `signal` erase the rows before its default action. It uses a signal handler, because the
  // printing thread may be blocked.
  static void erase_on(int signal);

  // The descriptor to draw on: standard error if it is a screen, else standard output, else -1.
  static int screen();

  // Rows are cut to the terminal's width, and take half its height at most.
  void draw(std::vector<std::string> rows);
  void erase() { draw({}); }

 private:
  int fd_ = screen();
  std::vector<std::string> shown_;
};

}  // namespace platoon::launcher
