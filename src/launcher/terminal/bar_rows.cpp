#include "launcher/terminal/bar_rows.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace platoon::launcher {
namespace {

// tqdm nests up to 20 bars.
constexpr std::size_t kMostRows = 24;
constexpr std::size_t kMaxRowBytes = 4096;
constexpr std::size_t kMaxSequenceBytes = 64;

bool is_control(char byte) {
  return byte == '\n' || byte == '\r' || byte == '\b' || byte == '\033';
}
bool is_blank(std::string_view text) { return trim(text).empty(); }

}  // namespace

std::string without_overdrawn_bars(std::string_view bytes) {
  std::string kept;
  for (std::size_t end = 0; !bytes.empty(); bytes.remove_prefix(end)) {
    end = std::min(bytes.find('\r', 1), bytes.size());
    const std::string_view drawing = bytes.substr(0, end);
    const bool is_covered = end + 1 < bytes.size() && !is_control(bytes[end + 1]);
    if (!is_covered || drawing.front() != '\r' || drawing.find('\n') != std::string_view::npos ||
        drawing.find(kCursorUp) != std::string_view::npos) {
      kept += drawing;
    }
  }
  return kept;
}

std::string BarRows::feed(std::string_view bytes) {
  std::string final_text;
  while (!bytes.empty()) {
    const char byte = bytes.front();
    std::size_t used = 1;
    if (!sequence_.empty() && is_control(byte)) {
      sequence_.clear();
      used = 0;
    } else if (!sequence_.empty() || byte == '\033') {
      extend_sequence(byte, final_text);
    } else if (byte == '\n') {
      move_down(final_text);
    } else if (byte == '\r') {
      at_start_ = true;
    } else if (byte == '\b') {
      backspace();
    } else {
      used = std::ranges::find_if(bytes, is_control) - bytes.begin();
      put(bytes.substr(0, used), final_text);
    }
    bytes.remove_prefix(used);
  }
  return final_text;
}

void BarRows::put(std::string_view text, std::string& final_text) {
  if (std::exchange(at_start_, false)) rows_[cursor_] = {"", true};
  rows_[cursor_].text += text;
  if (rows_[cursor_].text.size() <= kMaxRowBytes) return;
  // A row this long is no bar, so it becomes final text. What follows continues the same line.
  std::string long_line = std::exchange(rows_[cursor_].text, "");
  final_text += finish() + long_line;
}

void BarRows::extend_sequence(char byte, std::string& final_text) {
  sequence_ += byte;
  const bool is_csi = sequence_.starts_with("\033[");
  const bool goes_on = is_csi ? sequence_.size() == 2 || byte < '@' : sequence_.size() == 1;
  if (goes_on && sequence_.size() < kMaxSequenceBytes) return;
  const std::string sequence = std::exchange(sequence_, "");
  // Sequences other than CSI set hyperlinks and character sets, and do not move the cursor.
  if (!is_csi) return put(sequence, final_text);
  const auto number = parse_number<std::size_t>(sequence.substr(2, sequence.size() - 3));
  if (byte == 'm') {
    put(sequence, final_text);
  } else if (byte == 'K' && (at_start_ || number == 2U)) {
    rows_[cursor_].text.clear();
  } else if (byte == 'A') {
    for (std::size_t count = std::min(number.value_or(1), kMostRows); count > 0; --count) move_up();
  }
}

// What was above the first row is already printed and cannot change, so a new row is inserted.
void BarRows::move_up() {
  if (cursor_ > 0) {
    --cursor_;
  } else if (rows_.size() < kMostRows) {
    rows_.emplace(rows_.begin());
  }
  at_start_ = true;
}

void BarRows::move_down(std::string& final_text) {
  at_start_ = cursor_ + 1 < rows_.size();
  if (at_start_) {
    ++cursor_;
  } else if (rows_.size() > 1 && rows_.back().is_redrawn) {
    // The cursor may move up to the nested bars again, so only the top row becomes final.
    if (!is_blank(rows_.front().text)) final_text += rows_.front().text + '\n';
    rows_.erase(rows_.begin());
    rows_.emplace_back();
  } else {
    const std::string line = std::exchange(rows_.back().text, "");
    final_text += finish() + line + '\n';
  }
}

void BarRows::backspace() {
  std::string& text = rows_[cursor_].text;
  while (!text.empty() && (text.back() & 0xC0) == 0x80) text.pop_back();
  if (!text.empty()) text.pop_back();
}

std::vector<std::string_view> BarRows::bars() const {
  std::vector<std::string_view> bars;
  for (const ScreenRow& row : rows_) {
    if ((row.is_redrawn || at_start_) && !is_blank(row.text)) bars.emplace_back(row.text);
  }
  return bars;
}

std::string BarRows::take_unfinished() {
  if (rows_[cursor_].is_redrawn || at_start_) return "";
  return std::exchange(rows_[cursor_].text, "");
}

std::string BarRows::finish() {
  std::string lines;
  for (const ScreenRow& row : rows_) {
    if (!is_blank(row.text)) lines += row.text + '\n';
  }
  rows_.assign(1, {});
  cursor_ = 0;
  at_start_ = false;
  return lines;
}

}  // namespace platoon::launcher
