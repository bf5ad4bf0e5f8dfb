#pragma once

// What follows once all the hosts of an attempt are ready: ranks are given out, and each host is
// told what to start. In each function, `hosts` are those of the roster, in its order.

#include <optional>
#include <string>
#include <vector>

#include "launcher/job/roster.hpp"
#include "launcher/job/start/host_setup.hpp"

namespace platoon::launcher {

// Gives the roster its processes, with their logs, and its hosts their addresses.
void fill_roster(Roster& roster, const std::vector<HostSetup>& hosts,
                 std::optional<HostId> controller_host);

// Warnings of GPUs that are in use or left out, or that two names of one machine would both take.
std::vector<std::string> device_warnings(const std::vector<HostSetup>& hosts);

// Names the launcher's variables for hardware that some host has no value for. Empty if none.
std::string left_behind_notice(const std::vector<HostSetup>& hosts);

// The message for `hosts[place]`. The caller adds the stream window and the ticket.
link::Start start_message(const std::vector<HostSetup>& hosts, int place, const config::Plan& plan,
                          const Roster& roster, const std::string& job_id);

}  // namespace platoon::launcher
