#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "collectives/communicator.hpp"
#include "worker/session.hpp"

namespace platoon::worker {

// Forms groups without the workers outside them, by agreeing through the controller's store.
class Subgroups {
 public:
  explicit Subgroups(const WorkerSession& session) : session_(session) {}

  std::shared_ptr<collectives::Communicator> form(const std::vector<int>& ranks);

 private:
  std::uint32_t agree_on_number(const std::vector<int>& ranks);

  const WorkerSession& session_;
  std::mutex mutex_;
  std::map<std::vector<int>, int> times_formed_;
};

}  // namespace platoon::worker
