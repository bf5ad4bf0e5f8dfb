#pragma once

// The line that tells a terminal what the start of a job is waiting for. A quick start shows none.

#include <list>
#include <memory>
#include <string>

#include "base/event_loop.hpp"

namespace platoon::launcher {

class Console;

class StartupProgress {
 public:
  // Shown for as long as it is held. It must not outlive the StartupProgress.
  using Step = std::shared_ptr<void>;

  StartupProgress(EventLoop& loop, Console& console, std::size_t hosts);

  // `doing` leads up to the names, as "connecting to" does.
  Step begin(const char* doing, std::string name);

 private:
  struct Entry {
    std::string doing;
    std::string name;
  };

  void draw();
  std::string text() const;

  Console& console_;
  std::size_t hosts_;
  std::list<Entry> entries_;
  Timer timer_;
  bool is_shown_ = false;
};

}  // namespace platoon::launcher
