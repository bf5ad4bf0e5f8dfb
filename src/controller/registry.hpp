#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "controller/answers.hpp"
#include "controller/batch_queue.hpp"
#include "controller/central_copy.hpp"
#include "controller/inbox.hpp"

namespace platoon::controller {

struct UserController {
  bool exists = false;
  std::vector<std::string> devices;  // by rank
  std::function<void()> on_failure;
  // Asks for `sender_ended` when that process has.
  std::function<void(int pid)> watch_sender;
};

// The controller's memory of one attempt. It checks each request, and keeps the ranks, the store
// and the barriers itself. It does no I/O.
class Registry {
 public:
  Registry(std::string job_id, int attempt, std::vector<Host> hosts, UserController user = {});

  // `peer` is the return address. Takes any bytes.
  Answers handle(const std::string& peer, std::string_view request, Payload payload = {});
  Answers rank_ended(int rank, bool succeeded = true);
  Answers user_controller_ended();
  Answers sender_ended(int pid) { return batches_.sender_ended(pid); }
  // For an answer whose peer had gone.
  Answers undelivered(const Answer& answer);

 private:
  struct Reader {
    std::string peer;
    int writer;
  };
  using Arrivals = std::map<int, std::string>;  // rank to peer

  Answers serve(const Caller& caller, const Join& join);
  Answers serve(const Caller& caller, const Greet& greet);
  Answers serve(const Caller& caller, const Put& put);
  Answers serve(const Caller& caller, const Get& get);
  Answers serve(const Caller& caller, const Barrier& barrier);
  Answers serve(const Caller& caller, const Withdraw& withdraw);
  Answers serve(const Caller& caller, const Ask& ask) { return inbox_.ask(caller, ask); }
  Answers serve(const Caller& caller, const NextAsk&) { return inbox_.next(caller); }
  Answers serve(const Caller& caller, const Respond& text) { return inbox_.respond(caller, text); }
  Answers serve(const Caller& caller, const GiveUp& give_up);
  Answers serve(const Caller& caller, const OpenBatches& open);
  Answers serve(const Caller& caller, const SendBatch& batch);
  Answers serve(const Caller& caller, const CloseBatches& end) {
    return batches_.close(caller, end);
  }
  Answers serve(const Caller& caller, const TakeBatch&) { return batches_.take(caller); }
  Answers serve(const Caller& caller, const Central& central);
  int size() const { return first_ranks_.back(); }
  std::string describe(int rank) const;
  Refusal ended_early(int rank) const;

  std::string job_id_;
  int attempt_;
  std::vector<Host> hosts_;
  UserController user_;
  std::vector<int> first_ranks_{0};  // by host, then the job's size
  std::vector<int> joins_;           // by rank
  std::set<int> ended_;
  bool all_succeeded_ = true;
  std::map<std::string, std::string> store_;
  std::multimap<std::string, Reader> readers_;
  std::map<std::string, Arrivals> barriers_;
  Inbox inbox_;
  BatchQueue batches_;
  std::map<std::string, CentralCopy> central_;
};

}  // namespace platoon::controller
