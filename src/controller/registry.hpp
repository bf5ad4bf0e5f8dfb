#pragma once

// The state and logic of the controller thread, without I/O. It takes requests and the exits of
// processes, and returns the replies to send.

#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "controller/answers.hpp"
#include "controller/ask_queue.hpp"
#include "controller/batch_queue.hpp"
#include "controller/central_copy.hpp"

namespace platoon::controller {

// The user's controller program, if the job has one.
struct UserController {
  bool exists = false;
  std::vector<std::string> devices;  // by rank
  std::function<void()> on_failure;
  // Asks the owner to call Registry::sender_ended when that process exits.
  std::function<void(int pid)> watch_sender;
};

// The state of one attempt. It checks each request, and keeps the ranks, the key-value store and
// the barriers itself.
class Registry {
 public:
  Registry(std::string job_id, int attempt, std::vector<JobHost> hosts, UserController user = {});

  // `peer` is the return address. `request` may be any bytes: a malformed one is refused.
  Answers handle(const std::string& peer, std::string_view request, Payload payload = {});
  Answers rank_ended(int rank, bool succeeded = true);
  Answers user_controller_ended();
  Answers sender_ended(int pid) { return batches_.sender_ended(pid); }
  // Takes back an answer whose peer had disconnected, so that a minibatch in it is not lost.
  Answers undelivered(const Answer& answer);

 private:
  struct PendingGet {
    std::string peer;
    int writer;
  };
  using Arrivals = std::map<int, std::string>;  // rank to peer

  Answers serve(const Requester& caller, const Join& join);
  Answers serve(const Requester& caller, const Greet& greet);
  Answers serve(const Requester& caller, const Put& put);
  Answers serve(const Requester& caller, const Get& get);
  Answers serve(const Requester& caller, const Barrier& barrier);
  Answers serve(const Requester& caller, const Withdraw& withdraw);
  Answers serve(const Requester& caller, const Ask& ask) { return asks_.ask(caller, ask); }
  Answers serve(const Requester& caller, const NextAsk&) { return asks_.next(caller); }
  Answers serve(const Requester& caller, const Respond& text) {
    return asks_.respond(caller, text);
  }
  Answers serve(const Requester& caller, const GiveUp& give_up);
  Answers serve(const Requester& caller, const OpenBatches& open);
  Answers serve(const Requester& caller, const SendBatch& batch);
  Answers serve(const Requester& caller, const CloseBatches& end) {
    return batches_.close(caller, end);
  }
  Answers serve(const Requester& caller, const TakeBatch&) { return batches_.take(caller); }
  Answers serve(const Requester& caller, const Central& central);
  int size() const { return first_ranks_.back(); }
  std::string describe(int rank) const;
  Refused ended_early(int rank) const;

  std::string job_id_;
  int attempt_;
  std::vector<JobHost> hosts_;
  UserController user_;
  std::vector<int> first_ranks_{0};  // by host, then the job's size
  std::vector<int> joins_;           // by rank
  std::set<int> ended_;
  bool all_succeeded_ = true;
  std::map<std::string, std::string> store_;
  std::multimap<std::string, PendingGet> pending_gets_;
  std::map<std::string, Arrivals> barriers_;
  AskQueue asks_;
  BatchQueue batches_;
  std::map<std::string, CentralCopy> central_;
};

}  // namespace platoon::controller
