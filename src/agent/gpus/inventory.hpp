#pragma once

// Lists this host's GPUs of all vendors, and measures how busy they are.

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "agent/processes/tool_runner.hpp"
#include "link/inventory.hpp"
#include "link/observations.hpp"

namespace platoon::agent {

struct GpuQuery {
  Environment environment;  // for the vendors' tools; its PATH finds them
  Clock::duration timeout;  // for each run of a tool
  std::string root;         // for tests: put before /sys, /dev and other absolute paths
  std::optional<std::string> search_path;  // in place of that PATH
};

// Asks all vendors at the same time. May call back at once.
void list_gpus(ToolRunner& tools, GpuQuery query, std::function<void(link::Inventory)> on_done);

struct GpuUses {
  std::map<std::string, link::GpuUse> by_bus;
  bool tool_hangs = false;
};
using OnMeasured = std::function<void(GpuUses)>;

// How busy NVIDIA's and AMD's GPUs are. May call back at once.
void measure_gpus(ToolRunner& tools, GpuQuery query, const OnMeasured& on_done);

}  // namespace platoon::agent
