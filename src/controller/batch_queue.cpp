#include "controller/batch_queue.hpp"

#include <utility>

namespace platoon::controller {

Answers BatchQueue::open(const Requester& sender, const OpenBatches& open) {
  senders_.insert(open.pid);
  end_.reset();
  return {{sender.peer, Done{}}};
}

Answers BatchQueue::send(const Requester& sender, const SendBatch& batch) {
  if (!has_workers_) return {{sender.peer, Ended{}}};
  senders_.insert(batch.pid);
  end_.reset();
  entries_.push_back({{batch.layout}, sender.payload, sender.peer, batch.most_waiting});
  return dispatch();
}

Answers BatchQueue::close(const Requester& sender, const CloseBatches& close) {
  senders_.erase(close.pid);
  Answers answers = end_if_no_sender();
  return answers += {{sender.peer, Done{}}};
}

Answers BatchQueue::take(const Requester& worker) {
  takers_.push_back(worker);
  return dispatch();
}

bool BatchQueue::withdraw(const std::string& peer) {
  return std::erase_if(takers_, [&](const Requester& taker) { return taker.peer == peer; }) > 0 ||
         std::erase_if(entries_, [&](const QueuedBatch& entry) { return entry.sender == peer; }) >
             0;
}

Answers BatchQueue::put_back(const Batch& batch, const Payload& payload) {
  entries_.push_front({batch, payload});
  return dispatch();
}

void BatchQueue::rank_ended(int rank) {
  std::erase_if(takers_, [rank](const Requester& taker) { return taker.rank == rank; });
}

Answers BatchQueue::workers_ended() {
  has_workers_ = false;
  Answers answers;
  for (const QueuedBatch& entry : std::exchange(entries_, {})) {
    if (entry.sender) answers.push_back({*entry.sender, Ended{}});
  }
  return answers;
}

Answers BatchQueue::sender_ended(int pid) {
  if (senders_.erase(pid) == 0) return {};
  has_lost_sender_ = true;
  return end_if_no_sender();
}

Answers BatchQueue::end_if_no_sender() {
  if (!senders_.empty()) return {};
  if (std::exchange(has_lost_sender_, false)) {
    return fail(
        "a process that sent minibatches has ended without closing them; see the controller's log");
  }
  end_ = Ended{};
  return dispatch();
}

// The queue fails only if no sender is left, since the controller's children may still be sending.
Answers BatchQueue::controller_ended() {
  if (end_ || !senders_.empty()) return {};
  return fail("the controller has ended without sending minibatches");
}

Answers BatchQueue::fail(const std::string& reason) {
  end_ = Refused{reason};
  return dispatch();
}

Answers BatchQueue::dispatch() {
  Answers answers;
  const auto release_sender = [&](QueuedBatch& entry) {
    if (const auto sender = std::exchange(entry.sender, {})) answers.push_back({*sender, Done{}});
  };
  for (; !takers_.empty(); takers_.pop_front()) {
    const std::string& taker = takers_.front().peer;
    if (!entries_.empty()) {
      QueuedBatch& entry = entries_.front();
      release_sender(entry);
      answers.push_back({taker, std::move(entry.batch), std::move(entry.payload)});
      entries_.pop_front();
    } else if (end_) {
      answers.push_back({taker, *end_});
    } else {
      break;
    }
  }
  // A send returns once fewer than `most_waiting` minibatches are ahead of its own.
  for (std::size_t ahead = 0; ahead < entries_.size(); ++ahead) {
    if (ahead < entries_[ahead].most_waiting) release_sender(entries_[ahead]);
  }
  return answers;
}

}  // namespace platoon::controller
