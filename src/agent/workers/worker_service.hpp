#pragma once

// The agent's side of link/worker_socket.hpp, for one attempt. It gives workers the controller's
// ticket, the status page and shared memory.

#include <list>
#include <map>
#include <optional>
#include <string>

#include "base/event_loop.hpp"
#include "link/requests.hpp"
#include "link/worker_socket.hpp"

namespace platoon::agent {

class WorkerService {
 public:
  WorkerService(EventLoop& loop, const link::Prepare& job,
                link::worker_socket::Introduction introduction, std::string tunnel_endpoint,
                Fd status_page);

  const std::string& socket_name() const { return socket_name_; }
  // Lets workers find out that the job is being stopped by Ctrl-C.
  void publish_ctrl_c();

 private:
  struct SharedMemory {
    Fd memory;
    int sharers_to_come = 0;
  };

  void serve(Fd socket);
  void answer(int connection, std::string_view request);
  Fd share(const link::worker_socket::ShareMemory& request);

  EventLoop& loop_;
  std::string job_id_;
  link::worker_socket::Introduction introduction_;
  link::worker_socket::TunnelFound tunnel_;
  Fd status_page_;
  std::string socket_name_;
  Listener listener_;
  std::optional<Listener> ctrl_c_listener_;
  std::list<AsyncFd> connections_;
  std::map<std::string, SharedMemory> shared_;
};

}  // namespace platoon::agent
