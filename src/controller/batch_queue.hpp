#pragma once

// Queues minibatches between the processes that send them and the workers.

#include <cstdint>
#include <deque>
#include <optional>
#include <set>
#include <string>

#include "controller/answers.hpp"

namespace platoon::controller {

// The batches are stored here, so a sender may exit before they are taken. One leaves only for a
// worker that is asking for it, so none is lost with a worker that has finished.
class BatchQueue {
 public:
  Answers open(const Requester& sender, const OpenBatches& open);
  Answers send(const Requester& sender, const SendBatch& batch);
  Answers close(const Requester& sender, const CloseBatches& close);
  Answers take(const Requester& worker);
  // Returns whether `peer` had a request waiting.
  bool withdraw(const std::string& peer);
  // Returns a batch to the front of the queue, because its worker had disconnected.
  Answers put_back(const Batch& batch, const Payload& payload);

  void rank_ended(int rank);
  Answers workers_ended();
  Answers sender_ended(int pid);
  Answers controller_ended();
  // Has workers refused with `reason` once the queued batches have run out.
  Answers fail(const std::string& reason);

 private:
  struct QueuedBatch {
    Batch batch;
    Payload payload;
    std::optional<std::string> sender;  // its address, until the send has been answered
    std::uint32_t most_waiting = 0;
  };

  Answers end_if_no_sender();
  // Gives batches to the waiting workers, and answers the senders for whom there is now room.
  Answers dispatch();

  std::deque<QueuedBatch> entries_;
  std::deque<Requester> takers_;
  std::set<int> senders_;  // by process id
  std::optional<ControllerReply>
      end_;  // the reply when the queue is empty; without it workers wait
  bool has_lost_sender_ = false;
  bool has_workers_ = true;
};

}  // namespace platoon::controller
