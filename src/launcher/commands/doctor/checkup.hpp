#pragma once

#include <optional>
#include <vector>

#include "launcher/commands/doctor/findings.hpp"
#include "launcher/hosts/connector.hpp"

namespace platoon::launcher::doctor {

// Reaches and checks the hosts as a job would, starts no worker, and gathers what it finds. It runs
// the loop meanwhile. Returns nothing if a signal cut it short.
std::optional<std::vector<Findings>> check_hosts(Connector& connector, Console& console);

}  // namespace platoon::launcher::doctor
