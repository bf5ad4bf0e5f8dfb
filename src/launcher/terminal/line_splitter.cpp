#include "launcher/terminal/line_splitter.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace platoon::launcher {
namespace {

constexpr std::size_t kKeptCapacity = 4096;

bool ends_within_a_character(std::string_view text) {
  for (int back = 1; back <= std::min<int>(3, static_cast<int>(text.size())); ++back) {
    const int length = std::countl_one(static_cast<unsigned char>(text[text.size() - back]));
    if (length != 1) return length > back;
  }
  return false;
}

}  // namespace

std::string LineSplitter::feed(std::string_view bytes) {
  std::string lines;
  lines.reserve(bytes.size() + bytes.size() / 4);
  // One search for each kind of ending goes through the bytes once, and at the speed of memchr.
  const char* newline = nullptr;
  const char* carriage_return = nullptr;
  const auto next = [&bytes](const char*& found, char ending) {
    if (found == nullptr || found < bytes.data()) {
      found = bytes.data() + std::min(bytes.find(ending), bytes.size());
    }
    return found;
  };
  while (true) {
    const char* end = std::min(next(newline, '\n'), next(carriage_return, '\r'));
    partial_.append(bytes.data(), end - bytes.data());
    while (partial_.size() > kMaxLineBytes) break_near(kMaxLineBytes, lines);
    if (end == bytes.end()) return lines;
    emit(lines, *end);
    bytes = {end + 1, bytes.end()};
  }
}

std::string LineSplitter::preview() {
  if (!is_redraw_ || partial_.size() == previewed_ || partial_.size() > kKeptCapacity ||
      ends_within_a_character(partial_)) {
    return "";
  }
  previewed_ = partial_.size();
  after_return_ = true;
  return prefix_ + partial_ + '\r';
}

std::string LineSplitter::take_unfinished() {
  if (is_redraw_ || partial_.empty() || ends_within_a_character(partial_)) return "";
  return prefix_ + std::exchange(partial_, "");
}

std::string LineSplitter::finish() {
  std::string lines;
  if (!partial_.empty() || after_return_) emit(lines, '\n');
  return lines;
}

void LineSplitter::emit(std::string& lines, char ending) {
  is_redraw_ = ending == '\r';
  if (std::exchange(previewed_, 0) == partial_.size()) partial_.clear();
  if (partial_.empty() && ending == '\r') return;
  // The '\n' of "\r\n" is no new line.
  if (!partial_.empty() || !after_return_) lines.append(prefix_).append(partial_);
  lines += ending;
  partial_.clear();
  if (partial_.capacity() > kKeptCapacity) partial_.shrink_to_fit();
  after_return_ = ending == '\r';
}

std::string LineSplitter::break_line() {
  std::string lines;
  if (partial_.size() > kKeptCapacity) break_near(partial_.size() - 1, lines);
  return lines;
}

void LineSplitter::break_near(std::size_t length, std::string& lines) {
  std::size_t cut = length;
  while (cut > length - 3 && (partial_[cut] & 0xC0) == 0x80) --cut;
  std::string rest = partial_.substr(cut);
  partial_.resize(cut);
  emit(lines, '\n');
  partial_ = std::move(rest);
}

}  // namespace platoon::launcher
