#pragma once

// Takes a host from its agent's greeting to the point at which workers can start there. The steps
// are the environment, the code, the container, the check of the program, and the claim on GPUs.

#include <functional>
#include <map>

#include "launcher/hosts/sync/folder_sync.hpp"
#include "launcher/job/start/gpu_claiming.hpp"
#include "launcher/job/start/user_controller.hpp"
#include "launcher/snapshot/host_copies.hpp"
#include "launcher/transfer/environment_shipping.hpp"

namespace platoon::launcher {

class HostPreparation {
 public:
  struct Context {
    Connector& connector;
    Console& console;
    HostSet& hosts;
    const JobSpec& job;
    HostCopies& copies;
    const std::optional<ControllerCommand>& controller;
    std::string log_folder;
    // A queue's recent listings of GPUs, each of which spares its host's first agent one.
    std::map<HostId, link::Inventory> inventories;
    Callback on_copy_opened;
    // It may run before `begin` returns.
    std::function<void(HostId, const std::optional<Problem>&)> on_done;
  };

  explicit HostPreparation(Context context) : context_(std::move(context)) {}

  // `host` is filled in step by step, and must stay until `on_done` or `cancel`.
  void begin(HostSetup& host, const link::Hello& hello);
  void cancel(HostId host);
  // Throws wire::Malformed.
  void receive_rsync(HostId host, const link::TunnelFrame& frame) { sync_.receive(host, frame); }

 private:
  void bring_code(HostSetup& host, link::Prepare request);
  void open_container(HostSetup& host, link::Prepare request, const std::string& copy);
  void check(HostSetup& host, const link::Prepare& request);

  Context context_;
  const config::Plan& plan_ = context_.job.plan;
  EnvironmentShipping shipping_{context_.connector, context_.console, context_.hosts,
                                EnvironmentShipping::Mode::copy};
  FolderSync sync_{context_.connector, context_.hosts, FolderSync::Mode::copy};
  GpuClaiming claiming_{context_.hosts, context_.job};
  std::map<HostId, PendingRequest> requests_;
  std::map<HostId, StartupProgress::Step> steps_;
};

}  // namespace platoon::launcher
