#pragma once

// The central parameters of a job on several hosts, and their lock, which is granted in the order
// of the requests.

#include <cstdint>
#include <deque>
#include <optional>
#include <string>

#include "controller/answers.hpp"

namespace platoon::controller {

class CentralCopy {
 public:
  Answers serve(const Requester& caller, const Central& request);
  bool withdraw(const std::string& peer);
  // `description` names the rank in a message: "rank 3 on lisa1".
  Answers rank_ended(int rank, const std::string& description);

 private:
  Answers serve(const Requester& caller, const Lock& lock);
  Answers serve(const Requester& caller, const Unlock& unlock);
  Answers serve(const Requester& caller, const Declare& declare);
  Answers serve(const Requester& caller, const Read& read);
  Answers serve(const Requester& caller, const Write& write);
  Answers serve(const Requester& caller, const Add& add);
  Answers grant_lock_to_next();

  std::optional<int> holder_;  // the rank that has the lock
  std::deque<Requester> waiting_;
  std::optional<Refused> abandoned_;  // set once a holder has ended without unlocking
  std::optional<std::string> layout_;
  // Replaced and never changed, since a reply may still be reading it.
  Payload values_;
  std::uint64_t version_ = 1;
};

// The error for the other workers when one ends while it holds the lock. Jobs on one host, whose
// parameters are in shared memory, use it too.
std::string describe_abandoned_lock(const std::string& holder);

}  // namespace platoon::controller
