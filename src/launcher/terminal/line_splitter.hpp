#pragma once

// Turns one stream's bytes, cut anywhere, into whole lines with a prefix. A line ends at '\n', or
// at the '\r' with which a progress bar redraws itself.

#include <cstddef>
#include <string>
#include <string_view>

namespace platoon::launcher {

class LineSplitter {
 public:
  // A longer line is broken, between UTF-8 characters, so that memory stays bounded.
  static constexpr std::size_t kMaxLineBytes = std::size_t{2} << 20;

  explicit LineSplitter(std::string prefix) : prefix_(std::move(prefix)) {}

  std::string feed(std::string_view bytes);
  // Most progress bars write "\r" before their text and not after it. This returns such a line
  // while it is unfinished, ended by '\r', and `feed` does not repeat it unless it grows.
  std::string preview();
  // Returns the unfinished line as it is, unless it is a bar. Its rest will come as a new line.
  std::string take_unfinished();
  // Ends a last line that lacks its newline.
  std::string finish();
  const std::string& prefix() const { return prefix_; }
  void set_prefix(std::string prefix) { prefix_ = std::move(prefix); }
  std::size_t held_bytes() const { return partial_.size(); }
  // Breaks the unfinished line, to free its memory.
  std::string break_line();

 private:
  void emit(std::string& lines, char ending);
  void break_near(std::size_t length, std::string& lines);

  std::string prefix_;
  std::string partial_;
  bool after_return_ = false;  // the last line returned ended in '\r'
  bool is_redraw_ = false;     // `partial_` follows a '\r'
  std::size_t previewed_ = 0;  // how much of `partial_` `preview` has returned
};

}  // namespace platoon::launcher
