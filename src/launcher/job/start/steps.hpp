#pragma once

#include <string>
#include <vector>

#include "launcher/job/host_setup.hpp"

// The two steps of a start, as messages: what each host is asked to check, and then to run.
namespace platoon::launcher {

// Takes in the host's greeting. Throws config::Error if its login names bad devices.
link::Prepare prepare(HostSetup& host, const link::Hello& hello, const config::Plan& plan,
                      const Environment& launcher_environment, const std::string& job_id);

// These two need the greeting. The first expands '~' as the host's agent does.
std::string on_host(const std::string& path, const HostSetup& host);
bool needs_copy(const HostSetup& host, const config::Plan& plan);

// Takes in the host's answer. Returns what the host lacks; empty if it is ready. Throws GpuFault.
std::vector<std::string> take_answer(HostSetup& host, const link::Prepared& prepared,
                                     const config::Plan& plan);

// Once every host is ready: gives out ranks, logs and addresses.
void fill_roster(Roster& roster, std::vector<HostSetup>& hosts);

// Of GPUs that are in use or left out, and those that two names of one machine would both take.
std::vector<std::string> device_warnings(const std::vector<HostSetup>& hosts);

// Lacks the stream window and the ticket.
link::Start start_message(const std::vector<HostSetup>& hosts, int host, const config::Plan& plan,
                          const Roster& roster, const std::string& job_id);

std::int64_t to_milliseconds(config::Seconds time);

}  // namespace platoon::launcher
