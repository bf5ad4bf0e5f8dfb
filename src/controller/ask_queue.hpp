#pragma once

// Queues the workers' requests to the user's controller, which takes them one at a time, in order.

#include <deque>
#include <optional>
#include <string>

#include "controller/answers.hpp"

namespace platoon::controller {

class AskQueue {
 public:
  Answers ask(const Requester& worker, const Ask& ask);
  Answers next(const Requester& controller);
  Answers respond(const Requester& controller, const Respond& response);
  // Returns whether `peer` had a request waiting.
  bool withdraw(const std::string& peer);

  Answers workers_ended(bool well);
  // Refuses all requests, present and future.
  Answers close(const std::string& reason);

 private:
  struct QueuedAsk {
    std::string peer;
    Asked asked;
  };

  Answers deliver();

  std::deque<QueuedAsk> queue_;
  std::optional<std::string> waiting_controller_;  // its address, while it waits for a request
  std::optional<std::string> worker_in_service_;   // whose request the controller has taken
  std::optional<Ended> workers_ended_;
  std::optional<Refused> closed_;
};

}  // namespace platoon::controller
