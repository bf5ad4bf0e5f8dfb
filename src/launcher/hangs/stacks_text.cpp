#include "launcher/hangs/stacks_text.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/messages.hpp"
#include "launcher/terminal/tty.hpp"

namespace platoon::launcher {
namespace {

using TextLines = std::vector<std::string>;

constexpr const char* kBold = "1";
constexpr const char* kFaint = "2";
constexpr const char* kOddColour = "33";
// The lines that are kept free for stacks that get only one each.
constexpr std::size_t kShortStacks = 8;
constexpr std::size_t kFoldedOwnFrames = 8;

class StacksPrinter {
 public:
  StacksPrinter(const MergedStacks& merged, const StacksLayout& layout)
      : merged_(merged), layout_(layout) {}

  std::string print() {
    if (!merged_.summary.empty()) lines_ = {styled(merged_.summary, kBold), ""};
    std::vector<const MergedStacks::Stack*> shown;
    int idle = 0;
    for (const MergedStacks::Stack& stack : merged_.stacks) {
      const bool tells =
          stack.role == "script" || !stack.note.empty() || link::has_own_frame(stack.frames);
      if (tells || layout_.is_whole) shown.push_back(&stack);
      if (!tells && !layout_.is_whole) idle += stack.count;
    }
    add_stacks(shown);
    if (idle > 0) {
      lines_.push_back(styled(
          fmt::format("Other threads and processes, outside your code: {}. --rank shows them.",
                      idle),
          kFaint));
    }
    return join(lines_, "\n") + "\n";
  }

 private:
  // The last stack is that of the most ranks, and is shown whatever else is left out.
  void add_stacks(const std::vector<const MergedStacks::Stack*>& stacks) {
    if (stacks.empty()) return;
    const TextLines last = in_full(*stacks.back());
    bool is_short = false;
    for (std::size_t index = 0; index + 1 < stacks.size(); ++index) {
      const TextLines whole = in_full(*stacks[index]);
      const std::size_t used = lines_.size() + last.size() + 2;
      const std::size_t later = stacks.size() - index - 2;
      is_short |= !layout_.is_whole && index > 0 &&
                  used + whole.size() + std::min(later, kShortStacks) > layout_.lines;
      if (is_short && later > 0 && used + 1 >= layout_.lines) {
        lines_.push_back(fmt::format("... and {} more; --rank or --json shows them", later + 1));
        break;
      }
      is_short ? lines_.push_back(in_short(*stacks[index]))
               : void(lines_.insert(lines_.end(), whole.begin(), whole.end()));
    }
    lines_.insert(lines_.end(), last.begin(), last.end());
  }

  std::string heading(const MergedStacks::Stack& stack) const {
    std::string text = ranks_on_hosts(stack.ranks, stack.hosts);
    if (stack.role != "script") {
      const char* plural = stack.role == "process" ? "es" : "s";
      text += stack.count == 1
                  ? fmt::format(", {} {}", stack.role, stack.name)
                  : fmt::format(", {} {}{} like {}", stack.count, stack.role, plural, stack.name);
    }
    if (stack.count == 1 && stack.pid != 0) text += fmt::format(" (pid {})", stack.pid);
    if (!stack.waits_in.empty()) text += ", waiting in " + stack.waits_in;
    if (!stack.note.empty()) text += ": " + stack.note;
    const bool is_odd = std::ranges::count(merged_.blamed, stack.ranks.front()) > 0 &&
                        stack.ranks.size() <= merged_.blamed.size();
    return is_odd ? styled(text, kOddColour) : config::printable(text);
  }

  std::string in_short(const MergedStacks::Stack& stack) const {
    if (stack.frames.empty()) return heading(stack);
    const auto own = std::ranges::find(stack.frames, true, &link::Frame::is_own);
    return heading(stack) + ": " +
           config::printable(
               describe_frame(own == stack.frames.end() ? stack.frames.front() : *own));
  }

  // Of the library frames within the user's innermost, the first says what the thread is doing, and
  // the last what the user has called. Native frames above Python's are there only on request.
  TextLines in_full(const MergedStacks::Stack& stack) const {
    const link::Frames& frames = stack.frames;
    const std::size_t first_own =
        std::ranges::find(frames, true, &link::Frame::is_own) - frames.begin();
    const bool is_python = !frames.empty() && !frames.back().is_native;
    TextLines lines{heading(stack)};
    std::size_t folded = 0;
    std::size_t own = 0;
    for (std::size_t index = 0; index < frames.size(); ++index) {
      const link::Frame& frame = frames[index];
      own += frame.is_own ? 1 : 0;
      const bool is_shown = layout_.is_whole || (frame.is_own && own <= kFoldedOwnFrames) ||
                            index == 0 || index + 1 == first_own || (frame.is_native && is_python);
      if (!is_shown) {
        ++folded;
        continue;
      }
      if (folded > 0) lines.push_back(fold(std::exchange(folded, 0)));
      lines.push_back(frame.is_own ? "  > " + styled(describe_frame(frame), kBold)
                                   : "    " + styled(describe_frame(frame), kFaint));
    }
    if (own > kFoldedOwnFrames && folded > 0) lines.push_back(fold(folded));
    return lines;
  }

  std::string fold(std::size_t frames) const {
    return "    " + styled(fmt::format("... {} more", frames), kFaint);
  }

  std::string styled(const std::string& text, const char* style) const {
    return layout_.has_colour ? coloured(config::printable(text), style) : config::printable(text);
  }

  const MergedStacks& merged_;
  const StacksLayout& layout_;
  TextLines lines_;
};

}  // namespace

std::string as_text(const MergedStacks& merged, const StacksLayout& layout) {
  return StacksPrinter(merged, layout).print();
}

}  // namespace platoon::launcher
