#include "collectives/gpu/location.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <stdexcept>

#include <fmt/core.h>

#include "base/environment.hpp"

namespace platoon::collectives::gpu {
namespace {

constexpr std::array<std::string_view, 4> kOptionNames = {"auto", "ipc", "ipc-cpu", "nccl"};

PathOption read_option(const Environment& environment) {
  const std::string name = value_of(environment, "PLATOON_GPU_PATH");
  const auto* found =
      std::find(kOptionNames.begin(), kOptionNames.end(), name.empty() ? "auto" : name);
  if (found == kOptionNames.end()) {
    throw std::runtime_error(
        fmt::format("PLATOON_GPU_PATH is '{}'; make it auto, ipc, ipc-cpu or nccl", name));
  }
  return static_cast<PathOption>(found - kOptionNames.begin());
}

std::uint64_t digest_of(std::uint64_t start, const std::string& text) {
  return std::accumulate(text.begin(), text.end(), start,
                         [](std::uint64_t sum, unsigned char c) { return mix(sum, c); });
}

}  // namespace

std::string_view name_of(PathOption option) { return kOptionNames[static_cast<int>(option)]; }

GpuLocation location_of(const EngineContext& context, const cuda::CudaDevice& device) {
  const Environment environment = current_environment();
  const std::uint64_t host = digest_of(mix(0, context.rank_map.host_of(context.rank_map.rank())),
                                       value_of(environment, "NCCL_HOSTID"));
  std::uint64_t card = host;
  for (const auto part : {CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID,
                          CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID}) {
    card = mix(card, device.attribute(part));
  }
  return {host, card, digest_of(host, device.uuid()), read_option(environment)};
}

}  // namespace platoon::collectives::gpu
