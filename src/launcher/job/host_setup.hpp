#pragma once

#include <string>
#include <vector>

#include "config/plan.hpp"
#include "launcher/hosts/devices/placement.hpp"
#include "launcher/hosts/network/search.hpp"
#include "launcher/job/roster.hpp"
#include "link/messages.hpp"

namespace platoon::launcher {

// What has been learnt of one host.
struct HostSetup {
  config::Host config;
  std::string own_name;  // what the host calls itself
  HostNetwork network;
  Environment environment;  // the workers', before the job's own variables
  Placement placement;
  int cores = 0;
  link::MpiUse mpi_use;

  // From the rendezvous.
  NetworkChoice meeting;
  int free_port = 0;
  int tunnel_port = 0;
  int controller_port = 0;        // on the launcher's host; 0 is the system's choice
  std::vector<int> worker_ports;  // by local rank, if the framework needs them
};

}  // namespace platoon::launcher
