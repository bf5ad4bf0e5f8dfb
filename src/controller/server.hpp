#pragma once

// The controller thread of the job process: a ZeroMQ server that authenticates its clients and
// passes their requests to the Registry.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "controller/protocol.hpp"

namespace platoon::controller {

// Serves one attempt, with keys of its own. It has its own thread, so that it can never delay
// supervision, and sleeps until a message arrives.
class Server {
 public:
  struct Options {
    std::string job_id;
    int attempt = 0;
    std::vector<JobHost> hosts;
    bool listens_on_tcp = false;  // on every interface
    int tcp_port = 0;             // 0: the system's choice
    // Called from the server's thread if it has to give up.
    std::function<void(const std::string& fault)> on_fault;

    bool has_user_controller = false;
    std::vector<std::string> devices;  // by rank
    // Called from the server's thread if the user's controller gives up, which fails the job.
    std::function<void()> on_user_failure;
  };

  explicit Server(Options options);
  ~Server();

  // `address` is where that host reaches this one; empty for this host itself. The user's
  // controller gets the ticket of host kUserController.
  Ticket ticket_for(int host, const std::string& address) const;

  // These refuse the requests that wait for the process that has ended.
  void rank_ended(int rank, bool succeeded = true);
  void user_controller_ended();

 private:
  class ServerThread;
  std::unique_ptr<ServerThread> server_thread_;
};

}  // namespace platoon::controller
