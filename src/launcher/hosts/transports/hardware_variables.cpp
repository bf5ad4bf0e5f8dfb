#include "launcher/hosts/transports/hardware_variables.hpp"

#include <fnmatch.h>

#include <algorithm>

namespace platoon::launcher {
namespace {

// What names a host's interfaces, adapters, addresses, accelerators or cores. Libraries agree on
// these endings, so the patterns also hold for those that Platoon does not know.
// clang-format off
constexpr const char* kOfHardware[] = {
    "*_IFNAME", "*_IFACE", "*_IFACES", "*_NET_DEVICES", "*_if_include", "*_if_exclude",
    "*_HCA", "*_HCA_LIST", "*_HCA_PE_MAPPING", "*_GID_INDEX", "FI_*_DEVICE_NAME",
    "*_INTERFACE_HOSTNAME", "VLLM_HOST_IP", "HCCL_IF_IP", "NCCL_HOSTID", "NCCL_TOPO_FILE",
    "*_VISIBLE_DEVICES", "*_VISIBLE_CORES", "*_VISIBLE_CHIPS", "*_VISIBLE_MODULES",
    "GOMP_CPU_AFFINITY", "CCL_WORKER_AFFINITY"};
// clang-format on

}  // namespace

bool names_hardware(const std::string& variable) {
  return std::ranges::any_of(kOfHardware, [&variable](const char* pattern) {
    return ::fnmatch(pattern, variable.c_str(), 0) == 0;
  });
}

}  // namespace platoon::launcher
