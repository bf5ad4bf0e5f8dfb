#pragma once

// What the user should know of the hosts' files before workers start: code that differs between
// hosts, and newer files that --sync has kept.

#include <string>
#include <vector>

#include "launcher/job/start/host_setup.hpp"

namespace platoon::launcher {

struct CodeDifference {
  std::vector<HostId> hosts;  // those that differ from the rest
  Problem problem;
};

// Compares each host's code with that of most hosts. Where the hosts agree, it compares theirs with
// the launcher's folder.
std::vector<CodeDifference> code_differences(const std::vector<HostSetup>& hosts,
                                             const config::Plan& plan);

std::vector<std::string> kept_file_warnings(const std::vector<HostSetup>& hosts);

}  // namespace platoon::launcher
