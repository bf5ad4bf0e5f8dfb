#pragma once

// Lists this host's RDMA ports, for UCX_NET_DEVICES.

#include <string>

namespace platoon {

// This host's InfiniBand and RoCE ports as UCX names them, each behind a comma: ",mlx5_0:1". UCX
// prefers them to TCP wherever one reaches a peer.
std::string rdma_ports();

}  // namespace platoon
