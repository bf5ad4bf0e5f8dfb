#include "agent/health/exclusions.hpp"

#include <unistd.h>

#include <algorithm>

#include "agent/gpus/hardware.hpp"
#include "base/environment.hpp"
#include "base/text.hpp"
#include "link/local_socket.hpp"

namespace platoon::agent {
namespace {

constexpr std::string_view kExclusionPrefix = "platoon-x1/";
constexpr std::size_t kMostParts = 10;
// It bounds the work that a runaway program can cause.
constexpr std::size_t kMostExclusions = 100;

}  // namespace

std::vector<Fd> publish_exclusion(const std::string& job, std::string reason) {
  // The kernel lists a name on one line, and a part must not end inside a character.
  std::ranges::replace_if(
      reason, [](char c) { return c < ' ' || c > '~'; }, ' ');
  const std::string lead =
      std::string(kExclusionPrefix) + join({std::to_string(::geteuid()), job, random_id(6)}, "/");
  std::vector<Fd> sockets;
  while (!reason.empty() && sockets.size() < kMostParts) {
    const std::string name = lead + "/" + std::to_string(sockets.size()) + "/";
    const std::size_t room = link::local_socket::kMaxNameBytes - name.size();
    sockets.push_back(link::local_socket::listen(name + reason.substr(0, room)));
    reason.erase(0, room);
  }
  return sockets;
}

// The names come sorted, so the parts of one reason follow each other in order.
std::vector<link::Exclusion> list_exclusions() {
  std::vector<link::Exclusion> exclusions;
  std::vector<std::string> last_owner;
  for (const std::string& name : link::local_socket::listeners_after(kExclusionPrefix)) {
    const std::vector<std::string> parts = split(name, '/');
    if (parts.size() < 5) continue;
    const std::vector<std::string> owner(parts.begin(), parts.begin() + 3);
    if (std::exchange(last_owner, owner) != owner) {
      if (exclusions.size() == kMostExclusions) break;
      exclusions.push_back({user_name_of(leading_number(parts[0])), parts[1]});
    }
    if (parts[3].size() == 1)
      exclusions.back().reason += join({parts.begin() + 4, parts.end()}, "/");
  }
  return exclusions;
}

}  // namespace platoon::agent
