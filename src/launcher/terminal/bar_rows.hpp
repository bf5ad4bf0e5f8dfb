#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace platoon::launcher {

// As tqdm writes it after a nested bar.
inline constexpr std::string_view kCursorUp = "\033[A";

// Drops the drawings of a bar that a later one within `bytes` covers.
std::string without_overdrawn_bars(std::string_view bytes);

// Plays one stream on a small screen of its own, to part its progress bars from its lines. Many
// streams share the real terminal, so no worker may move that one's cursor.
class BarRows {
 public:
  // Returns the text that is final. It holds no '\r', and no control sequence but colours.
  std::string feed(std::string_view bytes);
  // The rows that are still being redrawn, less the blank ones.
  std::vector<std::string_view> bars() const;
  // Gives up an unfinished line, unless it is a bar.
  std::string take_unfinished();
  // The bars become lines, as they last stood.
  std::string finish();

 private:
  struct Row {
    std::string text;
    bool is_redrawn = false;  // written from its start, after a '\r'
  };

  void put(std::string_view text, std::string& final_text);
  void extend_sequence(char byte, std::string& final_text);
  void move_up();
  void move_down(std::string& final_text);
  void rub_out();

  // More than one only where the cursor has moved up, as it does for tqdm's nested bars.
  std::vector<Row> rows_{1};
  std::size_t cursor_ = 0;
  bool at_start_ = false;
  std::string sequence_;  // the start of a control sequence
};

}  // namespace platoon::launcher
