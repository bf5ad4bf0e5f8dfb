#pragma once

// A launched process's connections to its job: the agent on its host, the agent's status page, and
// the launcher's controller thread. Workers and the user's controller both use them.

#include <cstddef>
#include <string>

#include "base/environment.hpp"
#include "base/fd.hpp"
#include "controller/client.hpp"
#include "link/status_page.hpp"
#include "link/worker_socket.hpp"

namespace platoon::worker {

// The client of the agent's Unix socket. Any thread may call it. Failures throw.
class AgentClient {
 public:
  struct Introduced {
    link::worker_socket::Introduction introduction;
    Fd status_page;
  };

  AgentClient(std::string socket_name, std::string job_id)
      : socket_name_(std::move(socket_name)), job_id_(std::move(job_id)) {}

  Introduced introduce() const;
  controller::Ticket read_ticket(const Introduced& introduced) const;
  Fd shared_memory(const std::string& key, std::size_t bytes, int sharers) const;

 private:
  std::string socket_name_;
  std::string job_id_;
};

struct JobConnection {
  // Whether the environment shows that Platoon's launcher started this process.
  static bool was_launched(const Environment& environment);
  // Throws a std::exception if the job cannot be joined.
  explicit JobConnection(const Environment& environment,
                         controller::RequestBody greeting = controller::Join{});

  const AgentClient agent;
  const int local_rank;
  const AgentClient::Introduced introduced;
  const controller::Ticket ticket;
  link::StatusPage page;
  // The client's waits throw once the job has failed.
  controller::Client client;
};

}  // namespace platoon::worker
