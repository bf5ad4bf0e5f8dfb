#include "link/ports.hpp"

#include <unistd.h>

#include <system_error>

#include "base/problem.hpp"
#include "link/local_socket.hpp"
#include "link/tcp.hpp"

namespace platoon::link {
namespace {

// This range is below the kernel's usual one for outgoing connections, one of which could take the
// port in the seconds before a worker binds it. It also avoids torchrun's 29400 and 29500.
constexpr int kLowPort = 20000;
constexpr int kHighPort = 27999;

}  // namespace

ClaimedPort claim_port(int low, int high, int previous) {
  // The user's range is used from its start, so that the ports left free are contiguous.
  const bool is_own_range = low == 0;
  if (is_own_range) {
    low = kLowPort;
    high = kHighPort;
  }
  const int count = high - low + 1;
  const int start = previous >= low ? previous - low + 1 : is_own_range ? ::getpid() : 0;
  for (int tried = 0; tried < count; ++tried) {
    const int port = low + (start + tried) % count;
    try {
      return {port, local_socket::listen("platoon-port-" + std::to_string(port)),
              tcp::listen_everywhere(port)};
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::address_in_use &&
          error.code() != std::errc::permission_denied) {
        throw;
      }
    }
  }
  throw ProblemError(
      Problem::Code::no_port,
      "no TCP port from " + std::to_string(low) + " to " + std::to_string(high) + " is free",
      "give a wider range with --ports");
}

}  // namespace platoon::link
