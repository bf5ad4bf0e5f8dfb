#include "launcher/front_end/footer.hpp"

#include <unistd.h>

#include <algorithm>

#include <fmt/core.h>

#include "base/fd.hpp"
#include "base/text.hpp"
#include "launcher/front_end/terminal.hpp"

namespace platoon::launcher {

int Footer::screen() {
  if (is_screen(STDERR_FILENO)) return STDERR_FILENO;
  return is_screen(STDOUT_FILENO) ? STDOUT_FILENO : -1;
}

void Footer::draw(std::vector<std::string> rows) {
  if (fd_ < 0 || (rows.empty() && shown_.empty())) return;
  // In the background, the cursor is the shell's.
  if (!is_in_foreground(fd_)) return shown_.clear();
  const std::size_t most = std::max(2, height_of(fd_) / 2);
  if (rows.size() > most) {
    rows[most - 1] = fmt::format("... and {} more", rows.size() - (most - 1));
    rows.resize(most);
  }
  if (rows == shown_) return;
  shown_ = std::move(rows);
  std::string text = kErase;
  if (!shown_.empty()) text += unwrapped(join(shown_, "\n")) + '\r';
  if (shown_.size() > 1) text += fmt::format("\033[{}A", shown_.size() - 1);
  write_all(fd_, text);
}

}  // namespace platoon::launcher
