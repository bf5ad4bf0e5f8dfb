#pragma once

#include "base/environment.hpp"
#include "controller/client.hpp"
#include "link/status_page.hpp"
#include "worker/agent_client.hpp"

namespace platoon::worker {

// The ties of a worker, or of the user's controller, to the job that the launcher started it in.
struct Membership {
  static bool is_offered(const Environment& environment);
  // Throws a std::exception if the job cannot be joined.
  explicit Membership(const Environment& environment,
                      controller::RequestBody greeting = controller::Join{});

  const AgentClient agent;
  const int local_rank;
  const AgentClient::Introduced introduced;
  const controller::Ticket ticket;
  link::StatusPage page;
  // Its waits throw once the job has failed.
  controller::Client client;
};

}  // namespace platoon::worker
