#include "controller/ask_queue.hpp"

#include <utility>

namespace platoon::controller {

Answers AskQueue::ask(const Requester& worker, const Ask& ask) {
  if (closed_) return {{worker.peer, *closed_}};
  queue_.push_back({worker.peer, {worker.rank, ask}});
  return deliver();
}

Answers AskQueue::next(const Requester& controller) {
  if (waiting_controller_)
    return refuse(controller.peer, "another thread or process is already in serve");
  waiting_controller_ = controller.peer;
  Answers answers;
  if (const auto dropped = std::exchange(worker_in_service_, {})) {
    answers = refuse(*dropped, "the controller was interrupted before it answered");
  }
  return answers += deliver();
}

Answers AskQueue::respond(const Requester& controller, const Respond& response) {
  Answers answers;
  if (const auto worker = std::exchange(worker_in_service_, {}))
    answers = {{*worker, Done{response.text}}};
  return answers += {{controller.peer, Done{}}};
}

bool AskQueue::withdraw(const std::string& peer) {
  for (std::optional<std::string>* waiting : {&waiting_controller_, &worker_in_service_}) {
    if (*waiting != peer) continue;
    waiting->reset();
    return true;
  }
  return std::erase_if(queue_, [&](const QueuedAsk& queued) { return queued.peer == peer; }) > 0;
}

Answers AskQueue::workers_ended(bool well) {
  workers_ended_ = Ended{well};
  return deliver();
}

Answers AskQueue::close(const std::string& reason) {
  closed_ = Refused{reason};
  Answers answers;
  if (const auto worker = std::exchange(worker_in_service_, {})) answers = refuse(*worker, reason);
  for (const QueuedAsk& queued : std::exchange(queue_, {})) answers += refuse(queued.peer, reason);
  return answers;
}

Answers AskQueue::deliver() {
  if (!waiting_controller_) return {};
  const std::string reader = *waiting_controller_;
  if (workers_ended_) {
    waiting_controller_.reset();
    return {{reader, *workers_ended_}};
  }
  if (queue_.empty()) return {};
  QueuedAsk queued = std::move(queue_.front());
  queue_.pop_front();
  waiting_controller_.reset();
  worker_in_service_ = std::move(queued.peer);
  return {{reader, std::move(queued.asked)}};
}

}  // namespace platoon::controller
