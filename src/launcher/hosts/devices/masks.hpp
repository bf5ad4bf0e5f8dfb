#pragma once

// Reads and writes device masks: the variables, such as CUDA_VISIBLE_DEVICES, through which each
// vendor's runtime hides and renumbers GPUs.

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/environment.hpp"
#include "config/device.hpp"
#include "link/inventory.hpp"

namespace platoon::launcher {

// A GPU, MIG instance or tile that the host's masks leave visible.
struct VisibleGpu {
  link::Gpu gpu;
  std::string entry;     // what names it in a worker's mask
  int number = 0;        // the N of cudaN; with no mask, the MIG instances of a GPU share it
  std::string name;      // for -D
  link::GpuKey key = 0;  // for claims; 0 if its identity is in doubt
};

// The visible GPUs of one vendor.
struct VisibleGpus {
  config::Device::Kind kind;
  const link::GpuList& all;
  std::vector<VisibleGpu> gpus;
  std::string masked_by;         // the variables that hide some, if any do
  std::optional<Problem> doubt;  // why `gpus` have their entries but no known identity
  bool needs_bus_order = false;  // the entries hold only under CUDA_DEVICE_ORDER=PCI_BUS_ID
  bool reads_cuda_mask = false;  // AMD's: CUDA_VISIBLE_DEVICES is set, and is not for NVIDIA's
};

// NVIDIA's, AMD's and Intel's GPUs, in that order. They point into the Inventory that was read.
using HostGpus = std::array<VisibleGpus, 3>;
HostGpus read_masks(const link::Inventory& inventory, const Environment& environment);

// Whether an NVIDIA GPU has a UUID that CUDA takes in a mask. A Jetson's has another form.
bool has_cuda_uuid(const link::Gpu& gpu);

// The GPUs whose UUID starts with `text`. A GPU in MIG mode stands for its first instance.
std::vector<const VisibleGpu*> find_by_uuid(const std::vector<VisibleGpu>& gpus,
                                            std::string_view text);

struct Mask {
  Environment variables;
  std::vector<std::string> entries;  // by ordinal in the worker's process
};

// A mask that shows each of `entries` once, in their order if the runtime allows it.
Mask write_mask(const VisibleGpus& vendor, const std::vector<std::string>& entries,
                const Environment& environment);

// Hides NVIDIA's and AMD's GPUs. Level Zero has no way to hide all.
Environment empty_masks();

}  // namespace platoon::launcher
