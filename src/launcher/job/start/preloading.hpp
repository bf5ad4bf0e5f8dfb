#pragma once

// The launcher's part of --preload: it has each host start a fork server, shares what the hosts
// learn about the script's imports, and says once why workers start cold.

#include <set>
#include <string>
#include <vector>

#include "launcher/hosts/host_set.hpp"
#include "launcher/job/job_spec.hpp"
#include "launcher/job/start/host_setup.hpp"

namespace platoon::launcher {

class Preloading {
 public:
  Preloading(HostSet& hosts, Console& console, const JobSpec& job)
      : hosts_(hosts), console_(console), job_(job) {}

  // For a host that has become ready. Does nothing without --preload.
  void begin(const HostSetup& host);
  void cancel(HostId host) { begun_.erase(host); }
  void receive(HostId host, const link::ImportsLearned& learned);
  void receive(HostId host, const link::StartsCold& cold, const std::string& log_folder);

 private:
  HostSet& hosts_;
  Console& console_;
  const JobSpec& job_;
  std::set<HostId> begun_;
  std::vector<std::string> learned_;
  std::set<std::string> reasons_given_;
};

}  // namespace platoon::launcher
