#pragma once

// Makes one stop out of all the requests for it. A single Ctrl-C, `timeout` or shutdown may reach
// the front end, the job process and the agents, some of them twice. Under Slurm, this also decides
// whether Slurm's grace takes the place of Platoon's.

#include <functional>
#include <map>
#include <string>

#include "launcher/hosts/connector.hpp"
#include "launcher/ids.hpp"
#include "launcher/terminal/protocol.hpp"

namespace platoon::launcher {

class StopRequests {
 public:
  struct Handlers {
    std::function<void(int signal, bool skips_grace)> on_stop;
    // The workers are to have until Slurm kills them. It comes before `on_stop`.
    Callback on_grace_lifted;
    // An agent alone was signalled, so its host has failed.
    std::function<void(HostId, const Problem&)> on_host_fault;
    std::function<void(const std::string&)> say;
  };

  StopRequests(Connector& connector, Handlers handlers);

  void receive(const Signalled& request);
  void agent_signalled(HostId id, const config::Host& host, int signal);
  // Waits no longer for the signals that agents have got to reach the launcher too.
  void report_host_faults();

  bool is_grace_lifted() const { return is_grace_lifted_; }
  // Why Slurm ends the job; empty if it does not, or has not said.
  const std::string& reason() const { return reason_; }
  // Calls back once `reason` is settled, which may be at once.
  void when_settled(Callback callback);

 private:
  bool is_deliberate_repeat(const Signalled& request) const;
  void ask_slurm();
  void slurm_answered(const ToolResult& result);
  void settle();

  Connector& connector_;
  Handlers handlers_;
  std::string slurm_job_;  // empty outside Slurm
  std::optional<Signalled> first_;
  Clock::time_point first_at_;
  bool was_typed_ = false;
  bool was_sent_by_slurm_ = false;
  int scontrol_calls_ = 0;
  bool is_grace_lifted_ = false;
  std::string reason_;
  std::map<HostId, int> agents_signals_;
  Child scontrol_;
  Callback on_settled_;
  Timer fault_timer_{connector_.loop};
  Timer settle_timer_{connector_.loop};
  Timer grace_timer_{connector_.loop};
};

}  // namespace platoon::launcher
