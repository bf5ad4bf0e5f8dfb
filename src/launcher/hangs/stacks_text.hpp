#pragma once

// Merged stacks as text, for a terminal or for stacks.txt.

#include <string>

#include "launcher/hangs/merged_stacks.hpp"

namespace platoon::launcher {

struct StacksLayout {
  // Every thread and every frame. Otherwise runs of library frames are folded, and threads that are
  // outside the user's code are only counted.
  bool is_whole = false;
  std::size_t lines = 48;  // at most, unless `is_whole`
  bool has_colour = false;
};

std::string as_text(const MergedStacks& merged, const StacksLayout& layout);

}  // namespace platoon::launcher
