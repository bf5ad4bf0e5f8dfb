#pragma once

// Implements Worker::group, which forms a group without involving the workers outside it. The
// members agree on the group's number through the controller's key-value store.

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "collectives/communicator.hpp"
#include "worker/session.hpp"

namespace platoon::worker {

class Subgroups {
 public:
  explicit Subgroups(const WorkerSession& session) : session_(session) {}

  std::shared_ptr<collectives::Communicator> form(const std::vector<int>& ranks);

 private:
  std::uint32_t agree_on_number(const std::vector<int>& ranks);

  const WorkerSession& session_;
  std::mutex mutex_;
  // How often each set of ranks has formed a group, which keeps the keys of each formation apart.
  std::map<std::vector<int>, int> times_formed_;
};

}  // namespace platoon::worker
