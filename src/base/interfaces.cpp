#include "base/interfaces.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <array>
#include <bit>
#include <filesystem>
#include <memory>
#include <span>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace platoon {
namespace {

std::span<const unsigned char> address_bytes(const sockaddr* address, int family) {
  if (family == AF_INET) {
    const auto& bits = reinterpret_cast<const sockaddr_in*>(address)->sin_addr;
    return {reinterpret_cast<const unsigned char*>(&bits), sizeof bits};
  }
  return reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr.s6_addr;
}

int megabits_of(const std::string& name) {
  // An alias such as eth0:1 is as fast as its device.
  const std::string path = "/sys/class/net/" + name.substr(0, name.find(':')) + "/speed";
  return std::max(0, parse_number<int>(trim(read_file_or_empty(path, 32))).value_or(0));
}

}  // namespace

bool Interface::subnet_holds(const std::string& other_address) const {
  const int family = is_ipv6() ? AF_INET6 : AF_INET;
  std::array<unsigned char, 16> mine{};
  std::array<unsigned char, 16> other{};
  if (::inet_pton(family, address.c_str(), mine.data()) != 1 ||
      ::inet_pton(family, other_address.c_str(), other.data()) != 1) {
    return false;
  }
  for (int bit = 0; bit < prefix_length && bit < 128; ++bit) {
    if (((mine[bit / 8] ^ other[bit / 8]) & (0x80 >> (bit % 8))) != 0) return false;
  }
  return true;
}

std::vector<Interface> list_interfaces() {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) throw_errno("cannot list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, ::freeifaddrs);

  std::vector<Interface> interfaces;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || (entry->ifa_flags & IFF_UP) == 0) continue;
    const int family = entry->ifa_addr->sa_family;
    if (family != AF_INET && family != AF_INET6) continue;
    char text[INET6_ADDRSTRLEN];
    ::inet_ntop(family, address_bytes(entry->ifa_addr, family).data(), text, sizeof text);
    Interface interface { entry->ifa_name, text };
    if (interface.address.starts_with("fe80:")) continue;
    for (const unsigned char byte : address_bytes(entry->ifa_netmask, family)) {
      interface.prefix_length += std::popcount(byte);
    }
    interface.megabits = megabits_of(interface.name);
    interfaces.push_back(std::move(interface));
  }
  return interfaces;
}

std::optional<Interface> parse_subnet(const std::string& text) {
  const std::vector<std::string> parts = split(text, '/');
  if (parts.size() != 2) return std::nullopt;
  Interface subnet{"", parts[0], parse_number<int>(parts[1]).value_or(-1)};
  const bool fits =
      subnet.prefix_length >= 0 && subnet.prefix_length <= (subnet.is_ipv6() ? 128 : 32);
  if (!fits || !subnet.subnet_holds(subnet.address)) return std::nullopt;
  return subnet;
}

std::string endpoint_of(const std::string& address, const std::string& port) {
  return (Interface{.address = address}.is_ipv6() ? "[" + address + "]" : address) + ":" + port;
}

std::string rdma_ports() {
  namespace fs = std::filesystem;
  std::string devices;
  std::error_code absent;
  for (const auto& adapter : fs::directory_iterator("/sys/class/infiniband", absent)) {
    for (const auto& port : fs::directory_iterator(adapter.path() / "ports", absent)) {
      devices += "," + adapter.path().filename().string() + ":" + port.path().filename().string();
    }
  }
  return devices;
}

}  // namespace platoon
