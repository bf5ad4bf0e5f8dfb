#pragma once

// Tells which output is progress for --stall-timeout. All is, except the reminders that libraries
// print again and again while they wait for another rank.

#include <map>
#include <set>
#include <string>
#include <string_view>

#include "link/messages.hpp"

namespace platoon::launcher {

class ProgressFilter {
 public:
  // Whether `bytes` finish a line that is progress.
  bool take(link::StreamId stream, std::string_view bytes);
  // Whether an unfinished line, such as a progress bar, has grown since the last call. It is judged
  // this late because a reminder may be written in pieces.
  bool take_unfinished();

 private:
  struct LineState {
    std::string line;  // the end of the unfinished one
    bool follows_reminder = false;
  };

  std::map<link::StreamId, LineState> streams_;
  std::set<link::StreamId> grown_;
};

}  // namespace platoon::launcher
