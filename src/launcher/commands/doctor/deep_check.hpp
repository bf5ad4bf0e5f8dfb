#pragma once

// The jobs of `platoon doctor --deep`: a computation on each device, and then `platoon bench` on
// pairs of hosts, in two rounds. Jobs run at the same time unless they share a host.

#include <list>
#include <map>
#include <set>
#include <vector>

#include "launcher/commands/doctor/findings.hpp"
#include "launcher/commands/doctor/test_job.hpp"
#include "launcher/job/start/host_setup.hpp"

namespace platoon::launcher::doctor {

class DeepCheck {
 public:
  // Tests `hosts`, and adds the results to `findings`, which is by HostId and must outlive this.
  DeepCheck(Connector& connector, std::map<HostId, HostSetup> hosts,
            std::vector<Findings>& findings, Callback on_done);

 private:
  struct Test {
    HostPair hosts;
    config::Command command;
    std::function<void(const TestJobEnd&)> on_end;
    Child job;
    StartupProgress::Step step;
  };

  void test_devices(HostId host);
  void test_pair(const HostPair& pair);
  void start_tests();
  void start(std::list<Test>::iterator test);
  void begin_next_stage();
  void conclude();
  Findings& findings_of(HostId host) { return findings_[number_of(host)]; }

  Connector& connector_;
  std::map<HostId, HostSetup> hosts_;
  std::vector<Findings>& findings_;
  Callback on_done_;
  int rounds_begun_ = 0;
  std::list<Test> tests_;  // of the present stage, until each has ended
  std::set<HostId> busy_;
  std::vector<DeviceResult> devices_;
  std::vector<PairResult> pairs_;
};

}  // namespace platoon::launcher::doctor
