#pragma once

// This host's network interfaces and RDMA ports, and numeric addresses and subnets.

#include <optional>
#include <string>
#include <tuple>
#include <vector>

namespace platoon {

// One address of a network interface that is up.
struct Interface {
  std::string name;
  std::string address;  // numeric, IPv4 or IPv6
  int prefix_length = 0;
  int megabits = 0;  // per second; 0 where the driver does not say

  static auto fields(auto& self) {
    return std::tie(self.name, self.address, self.prefix_length, self.megabits);
  }

  bool is_loopback() const { return address.starts_with("127.") || address == "::1"; }
  bool is_ipv6() const { return address.find(':') != std::string::npos; }
  bool subnet_holds(const std::string& other_address) const;
};

// Leaves out IPv6 link-local addresses, which mean nothing without their scope.
std::vector<Interface> list_interfaces();

// Reads "10.0.0.0/24" or "fd00::/64" into an interface with no name.
std::optional<Interface> parse_subnet(const std::string& text);

// "10.0.0.1:80" or "[fd00::1]:80".
std::string endpoint_of(const std::string& address, const std::string& port);

// This host's InfiniBand and RoCE ports as UCX names them, each behind a comma: ",mlx5_0:1". UCX
// prefers them to TCP wherever one reaches a peer.
std::string rdma_ports();

}  // namespace platoon
