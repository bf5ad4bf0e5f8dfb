#pragma once

// What --container changes in a host's preparation.

#include "launcher/job/start/host_setup.hpp"

namespace platoon::launcher {

link::OpenContainer container_request(const config::Plan& plan, const link::Prepare& job);

// Gives the workers the image's variables in place of those that describe the host's software. What
// -e or [env] sets stays.
void enter_container(const link::ContainerOpened& container, HostSetup& host, link::Prepare& job);

}  // namespace platoon::launcher
