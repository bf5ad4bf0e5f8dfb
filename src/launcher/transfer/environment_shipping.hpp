#pragma once

// --ship-env: gives each host a copy of the launcher's Python environment, unless it has that.

#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "launcher/transfer/file_task.hpp"
#include "launcher/transfer/python_environment.hpp"

namespace platoon::launcher {

class Console;

struct Shipment {
  std::optional<Problem> problem;
  link::Prepare job;        // changed to use the copy, if the host needs one
  bool is_lacking = false;  // only a check leaves it so
};

// Where a host keeps the copies, given its workers' variables. Throws ProblemError.
std::string environment_store(const Environment& environment);

class EnvironmentShipping {
 public:
  using OnDone = std::function<void(const Shipment&)>;
  // A check does all that a copy does before it changes the host.
  enum class Mode { copy, check };

  EnvironmentShipping(Connector& connector, Console& console, HostSet& hosts, Mode mode);
  ~EnvironmentShipping();

  // `on_done` may run at once.
  void begin(HostId host, link::Prepare job, OnDone on_done);
  void cancel(HostId host) { deliveries_.erase(host); }

 private:
  struct Shared;
  struct Delivery {
    link::Prepare job;
    OnDone on_done;
    StartupProgress::Step step;
    std::optional<FileTask> task;
  };

  void probe();
  void take_probe(const std::function<void()>& read);
  void start(HostId host);
  void finish(HostId host, Shipment shipment);

  Connector& connector_;
  Console& console_;
  HostSet& hosts_;
  Mode mode_;
  Child probe_;
  std::optional<Problem> probe_fault_;
  // Kept for the whole job, so that a host which comes back runs what the others do.
  std::shared_ptr<Shared> shared_;
  std::map<HostId, Delivery> deliveries_;
};

}  // namespace platoon::launcher
