#pragma once

// What a job needs of the hosts, and the choice of GPUs that meets it.

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "link/claims.hpp"

namespace platoon::launcher {

// A host among all that a queue has links to.
enum class LinkId : int {};

using GpuKeys = std::vector<link::GpuKey>;
// The GPUs that a job gets on each of its hosts.
using Shares = std::map<LinkId, GpuKeys>;

struct Demand {
  struct Offer {
    LinkId host{};
    GpuKeys gpus;  // those that suit the job, the preferred ones first
    int least = 0;
    int most = 0;
  };

  std::vector<Offer> offers;  // of the hosts that can be used now, the preferred ones first
  // This many GPUs on any of the hosts. If 0, each host must give its `least`, and gives up to its
  // `most`, and there must be `least_hosts` of them.
  int total = 0;
  bool needs_one_host = false;
  int least_hosts = 0;

  // The fewest GPUs with which the job starts.
  int size() const;
};

using GpuFilter = std::function<bool(LinkId, link::GpuKey)>;
inline bool any_gpu(LinkId, link::GpuKey) { return true; }

// Meets the demand from the GPUs that `is_open` admits, on as few hosts as possible. Equal shares
// go to the hosts with the fewest to spare, which keeps others whole. If there can be none, the
// shares are as even as possible.
std::optional<Shares> meet(const Demand& demand, const GpuFilter& is_open);

}  // namespace platoon::launcher
