#pragma once

// The functions that inventory.cpp calls for each vendor. Each vendor's are in one file of this
// folder.

#include <functional>
#include <map>
#include <string>

#include "agent/gpus/hardware.hpp"

namespace platoon::agent {

// A process with less does not count as a user: the runtimes of AMD and Intel take a few MiB on
// every GPU that a process can see.
inline constexpr std::int64_t kLeastUsedMib = 16;

using OnListed = std::function<void(link::GpuList)>;

// These leave `has_card`, `lost` and `near_cpus` to the caller, and may call back at once.
void list_nvidia_gpus(const Hardware& hardware, const OnListed& on_done);
void list_amd_gpus(const Hardware& hardware, const OnListed& on_done);
void list_intel_gpus(const Hardware& hardware, const OnListed& on_done);

void measure_nvidia_gpus(const Hardware& hardware, const OnMeasured& on_done);
std::map<std::string, link::GpuUse> measure_amd_gpus(const Hardware& hardware);

}  // namespace platoon::agent
