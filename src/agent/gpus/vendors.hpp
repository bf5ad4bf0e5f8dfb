#pragma once

#include <functional>
#include <map>
#include <string>

#include "agent/gpus/machine.hpp"

namespace platoon::agent {

// Each vendor is one file of this folder.

// The runtimes of AMD and Intel take a few MiB on every GPU that a process can see.
inline constexpr std::int64_t kLeastUsedMib = 16;

using OnListed = std::function<void(link::GpuList)>;

// These leave `has_card`, `lost` and `near_cpus` to the caller, and may call back at once.
void list_nvidia_gpus(const Machine& machine, const OnListed& on_done);
void list_amd_gpus(const Machine& machine, const OnListed& on_done);
void list_intel_gpus(const Machine& machine, const OnListed& on_done);

void measure_nvidia_gpus(const Machine& machine, const OnMeasured& on_done);
std::map<std::string, link::GpuUse> measure_amd_gpus(const Machine& machine);

}  // namespace platoon::agent
