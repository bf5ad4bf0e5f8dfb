#pragma once

#include <string>
#include <vector>

namespace platoon::launcher {

// Rows below a terminal's last line, which are redrawn in place. The cursor waits at their top, so
// erasing them never takes what another program has printed meanwhile.
class Footer {
 public:
  static constexpr const char* kErase = "\r\033[J";

  // Where it draws: standard error, else standard output, else nowhere, which is -1.
  static int screen();

  // Rows are cut to the terminal's width, and take half its height at most.
  void draw(std::vector<std::string> rows);
  void erase() { draw({}); }

 private:
  int fd_ = screen();
  std::vector<std::string> shown_;
};

}  // namespace platoon::launcher
