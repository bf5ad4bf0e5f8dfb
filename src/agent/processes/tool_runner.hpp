#pragma once

// Runs helper programs that may hang, such as nvidia-smi with a stuck driver, under a timeout.

#include <functional>
#include <list>
#include <map>
#include <string>
#include <vector>

#include "base/children.hpp"

namespace platoon::agent {

// One program, to be run several times in parallel.
struct ToolRuns {
  std::string path;
  std::vector<std::vector<std::string>> runs;  // the arguments of each
  Environment environment;
  Clock::duration timeout;
};

struct ToolAnswer : ToolResult {
  std::string failure;  // what to tell the user; empty if the program exited with 0
  bool is_hung = false;
};
using ToolAnswers = std::vector<ToolAnswer>;

// As much of what a tool has printed as suits a message.
std::vector<std::string> last_lines_of(const ToolResult& result);

// Destroying it cancels its callbacks, and leaves the programs running.
class ToolRunner {
 public:
  using OnDone = std::function<void(const ToolAnswers&)>;

  ToolRunner(EventLoop& loop, Children& children) : loop_(loop), children_(children) {}

  // The answers come in the order of the runs. A run that hangs is killed. May call back at once.
  void run(const ToolRuns& tool, OnDone on_done);

 private:
  struct RunGroup {
    explicit RunGroup(EventLoop& loop) : timer(loop) {}

    ToolAnswers answers;
    std::map<std::size_t, Child> running;  // by index in `answers`
    OnDone on_done;
    Timer timer;
  };

  void finish(std::list<RunGroup>::iterator group);

  EventLoop& loop_;
  Children& children_;
  std::list<RunGroup> groups_;
};

}  // namespace platoon::agent
