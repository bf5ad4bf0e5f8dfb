#pragma once

// Decides which of the workers' processes get a stop's signal, and when, so that a script can save.
// The script gets it first. A wrapper above the script, such as a shell or `uv run`, and the
// script's helpers, such as a data loader's processes, get it once the script has ended.

#include <map>
#include <set>
#include <vector>

#include "agent/processes/process_tree.hpp"
#include "base/event_loop.hpp"

namespace platoon::agent {

class StopSignals {
 public:
  // `workers` is by rank, and must outlive this. Sends the first signals at once.
  StopSignals(EventLoop& loop, const std::map<int, pid_t>& workers, Clock::duration grace,
              bool is_ctrl_c);

  // Signals the processes whose turn has come. It also runs by itself, since only the ends of the
  // agent's own children are reported.
  void advance();
  // 0 if the process has not been signalled.
  int signal_sent_to(pid_t pid) const;

 private:
  int signal_for(const ProcessNode& process) const;
  bool may_save(const ProcessNode& process) const;
  std::vector<const ProcessNode*> saving_children(const ProcessNode& process) const;
  void visit(const ProcessNode& process);
  void signal_wrapper(const ProcessNode& wrapper);
  void signal_awaited_children(const ProcessNode& script);
  void send(const ProcessNode& process, int signal);
  void note_older(const ProcessNode& process);

  const std::map<int, pid_t>& workers_;
  Clock::duration grace_;
  bool is_ctrl_c_;
  Clock::time_point began_at_ = Clock::now();
  std::set<pid_t> older_;  // the processes that were there when the stop began
  std::map<pid_t, int> sent_;
  std::set<pid_t> saving_;           // the signalled processes that caught their signal
  std::set<pid_t> signalled_forks_;  // of shells, until they run a program
  // The wrappers whose signal is put off, and the earliest time at which it is sent.
  std::map<pid_t, Clock::time_point> held_;
  Timer timer_;
};

// Sends `signal` to the script behind the worker's wrappers if only that catches it, and else to
// the worker itself.
void signal_scripts(const std::map<int, pid_t>& workers, int signal);

}  // namespace platoon::agent
