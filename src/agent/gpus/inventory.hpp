#pragma once

#include <functional>
#include <map>
#include <string>

#include "base/children.hpp"
#include "link/inventory.hpp"
#include "link/observations.hpp"

namespace platoon::agent {

struct GpuQuery {
  Environment environment;   // for the vendors' tools, whose PATH finds them
  Clock::duration patience;  // with each run of a tool
  std::string root;          // stands before /sys, /dev and the other absolute paths
};

// Asks all vendors at the same time. May call back at once.
void list_gpus(EventLoop& loop, Children& children, GpuQuery query,
               std::function<void(link::Inventory)> on_done);

struct GpuUses {
  std::map<std::string, link::GpuUse> by_bus;
  bool tool_hangs = false;
};
using OnMeasured = std::function<void(GpuUses)>;

// How busy NVIDIA's and AMD's GPUs are. May call back at once.
void measure_gpus(EventLoop& loop, Children& children, GpuQuery query, const OnMeasured& on_done);

}  // namespace platoon::agent
