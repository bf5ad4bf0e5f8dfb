#pragma once

// The hosts' GPUs as `platoon gpus` shows them: who holds each, and the jobs that wait.

#include <optional>
#include <string>
#include <vector>

#include "launcher/hosts/host_set.hpp"

namespace platoon::launcher::gpus {

struct GpuView {
  std::string device;  // as -D takes it where no mask is set
  link::Gpu gpu;
  link::GpuUse use;
  std::string obstacle;  // why nothing can run on it
  bool has_unknown_users = false;
  std::vector<link::Holder> holders;
  std::optional<link::Claimant> kept_for;  // if nobody uses it

  bool is_used() const { return !holders.empty() || !gpu.users.empty(); }
  bool is_free() const { return obstacle.empty() && !is_used() && !kept_for && !has_unknown_users; }
};

struct HostView {
  std::string name;
  bool has_answered = false;
  std::vector<Problem> problems;  // why it, or some of its GPUs, cannot be listed
  std::vector<GpuView> gpus;
  std::vector<link::Exclusion> exclusions;
};

struct WaiterView {
  link::Waiter waiter;
  std::vector<std::string> hosts;
};

struct LabView {
  std::vector<HostView> hosts;
  std::vector<WaiterView> waiters;  // the next to start first

  // Nothing for a host that has not answered yet.
  void add(const std::string& host, const std::optional<Result<link::GpusListed>>& listing);
};

// These end with a newline. Bars and colours are for a terminal. An `indent` of -1 gives one line.
std::string as_table(const LabView& lab, bool has_bars, bool has_colour);
std::string as_json(const LabView& lab, int indent);

}  // namespace platoon::launcher::gpus
