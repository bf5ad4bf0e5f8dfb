#pragma once

// The queue's handle on the job process of one job or run, which dies with the queue.

#include "launcher/queue/grant.hpp"
#include "launcher/queue/launch.hpp"
#include "launcher/queue/run_protocol.hpp"

namespace platoon::launcher {

class RunProcess {
 public:
  struct End {
    ExitStatus status;
    std::map<HostId, Problem> obstacles;  // not empty: it is to wait again
    std::string error;                    // why it could not be set up
  };

  // `job` has the grant's hosts. `on_end` runs once, from the loop, and may destroy this, which
  // must not outlive the grant.
  RunProcess(EventLoop& loop, Children& children, const Launch& launch, const Grant& grant,
             JobSpec job, const std::string& log_folder, const Fd& status_socket,
             std::function<void(End)> on_end);

  void signal(const Signalled& signalled) {
    if (socket_) socket_->send(signalled);
  }

 private:
  void receive(const FromRun& message, Fd descriptor);
  void end(ExitStatus status);

  const Grant& grant_;
  const link::SharedServer server_;
  std::function<void(End)> on_end_;
  End end_;
  std::optional<RunSocket<FromRun, ToRun>> socket_;
  std::map<int, std::unique_ptr<Transport>> links_;
  Child child_;
  Timer timer_;
};

// The main function of that job process.
int run_process_main();

}  // namespace platoon::launcher
