#pragma once

// What the launcher learns of a host before any worker starts there. `platoon run` and `platoon
// doctor` both send `prepare_request` when the host's agent greets, and give its reply to
// `check_host`.

#include <optional>
#include <string>
#include <vector>

#include "config/plan.hpp"
#include "launcher/hosts/devices/placement.hpp"
#include "launcher/hosts/network/search.hpp"
#include "launcher/ids.hpp"
#include "link/messages.hpp"

namespace platoon::launcher {

struct HostSetup {
  HostId id{};
  config::Host config;
  Role role = Role::worker;  // of its processes

  // From the greeting.
  std::string own_name;  // what the host calls itself
  std::string machine;
  std::string job_id;
  HostNetwork network;
  Environment environment;               // the workers', before the job's own variables
  std::vector<std::string> left_behind;  // see `hardware_left_behind`

  std::vector<std::string> kept_files;  // newer than the launcher's, so --sync has left them

  std::vector<std::string> arguments;  // the program's, with the paths that they have there

  // From the reply to Prepare.
  std::string folder;  // the workers'
  link::Inventory gpus;
  Placement placement;
  CoreCount cores;
  link::MpiUse mpi_use;
  Environment file_settings;  // Platoon's defaults yield to these as they do to `environment`
  link::CodeDigests code;
  std::vector<Problem> limit_warnings;

  // From the rendezvous.
  NetworkChoice network_choice;
  int free_port = 0;
  int tunnel_port = 0;
  int controller_port = 0;        // on the launcher's host; 0 is the system's choice
  std::vector<int> worker_ports;  // by local rank, if the framework needs them

  int workers() const { return static_cast<int>(placement.workers.size()); }
  bool is_configured(const std::string& name) const {
    return environment.contains(name) || file_settings.contains(name);
  }
};

// Takes in the host's greeting. Throws ProblemError if its login names bad devices.
link::Prepare prepare_request(HostSetup& host, const link::Hello& hello, const config::Plan& plan,
                              const Environment& launcher_environment, const std::string& job_id,
                              const link::ShellLimits& shell);

// Where --sync must copy the folder to, if this host needs it. Call `prepare_request` first.
std::optional<link::SyncTarget> sync_target(const HostSetup& host, const config::Plan& plan);

// Places the workers anew, after `gpus` has changed. Throws ProblemError.
void place_again(HostSetup& host, const config::Plan& plan);

// Takes in the host's reply, and places its workers. Returns what keeps it from the job.
std::vector<Problem> check_host(HostSetup& host, const link::Prepared& prepared,
                                const config::Plan& plan);

}  // namespace platoon::launcher
