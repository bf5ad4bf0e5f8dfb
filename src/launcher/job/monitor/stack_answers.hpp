#pragma once

// Answers the questions of `platoon stacks` and `platoon ps` that need the workers' stacks.

#include <list>

#include "launcher/job/monitor/stack_query.hpp"
#include "launcher/watch/status_server.hpp"

namespace platoon::launcher {

class StackAnswers {
 public:
  using Reply = watch::StatusServer::Reply;

  StackAnswers(StackQuery& query, const Roster& roster) : query_(query), roster_(roster) {}

  void serve(const watch::AskStacks& question, const Reply& reply);
  // Clients that ask while the waits are being sampled share the result.
  void serve(const watch::AskWaits& question, const Reply& reply);

 private:
  StackQuery& query_;
  const Roster& roster_;
  std::list<PendingRequest> for_stacks_;
  PendingRequest for_waits_;
  std::vector<Reply> awaiting_waits_;
};

}  // namespace platoon::launcher
