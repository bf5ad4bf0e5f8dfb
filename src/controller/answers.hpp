#pragma once

// What the Registry and its queues take and return: who made a request, and the replies to send
// now. A request that must wait returns none, and a later call returns its reply.

#include <iterator>
#include <string>
#include <vector>

#include "controller/payload.hpp"
#include "controller/protocol.hpp"

namespace platoon::controller {

struct Requester {
  std::string peer;  // the return address
  int rank = 0;      // or kUserController
  Payload payload;
};

struct Answer {
  std::string peer;
  ControllerReply reply;
  Payload payload;
};

using Answers = std::vector<Answer>;

inline Answers& operator+=(Answers& answers, Answers more) {
  answers.insert(answers.end(), std::move_iterator(more.begin()), std::move_iterator(more.end()));
  return answers;
}

inline Answers refuse(const std::string& peer, std::string reason) {
  return {{peer, Refused{std::move(reason)}}};
}

}  // namespace platoon::controller
