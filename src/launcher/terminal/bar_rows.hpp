#pragma once

// Separates a stream's progress bars from its finished lines, by emulating a small terminal for it.
// Many streams share the real terminal, so no worker may move the real cursor.

#include <string>
#include <string_view>
#include <vector>

namespace platoon::launcher {

// Moves the cursor up a row, as tqdm does after a nested bar.
inline constexpr std::string_view kCursorUp = "\033[A";

// Drops each drawing of a bar that a later one in `bytes` overwrites.
std::string without_overdrawn_bars(std::string_view bytes);

class BarRows {
 public:
  // Returns the text that is final. It holds no '\r', and no control sequence but colours.
  std::string feed(std::string_view bytes);
  // The rows that are still being redrawn, except blank ones.
  std::vector<std::string_view> bars() const;
  // Removes and returns the unfinished line, unless it is a bar.
  std::string take_unfinished();
  // Removes the bars, and returns them as lines.
  std::string finish();

 private:
  struct ScreenRow {
    std::string text;
    bool is_redrawn = false;  // written from its start, after a '\r'
  };

  void put(std::string_view text, std::string& final_text);
  void extend_sequence(char byte, std::string& final_text);
  void move_up();
  void move_down(std::string& final_text);
  void backspace();

  // There are several rows only after the cursor has moved up, as it does for tqdm's nested bars.
  std::vector<ScreenRow> rows_{1};
  std::size_t cursor_ = 0;
  bool at_start_ = false;
  std::string sequence_;  // the start of a control sequence
};

}  // namespace platoon::launcher
