#pragma once

// Runs platoon-pmix, this host's PMIx server, for one attempt, and relays its messages. It is a
// separate process because the static agent cannot load libpmix.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "agent/processes/scratch_folder.hpp"
#include "base/children.hpp"
#include "link/channel.hpp"
#include "link/mpi.hpp"

namespace platoon::agent {

class PmixProcess {
 public:
  struct Handlers {
    std::function<void(std::vector<Environment>)> on_ready;  // with variables, by local rank
    std::function<void(const link::MpiReport&)> on_report;
    std::function<void(int rank, const std::string& text)> on_log;
    std::function<void(const std::string& why)> on_end;  // not called after `shut_down`
  };

  // `worker` gives the environment in which to find libpmix. Throws std::system_error.
  PmixProcess(EventLoop& loop, Children& children, const SpawnRequest& worker,
              const link::MpiSetup& setup, Clock::duration timeout, Handlers handlers);

  std::string folder() const { return folder_.path(); }
  void receive(const link::Fenced& fenced);
  // Makes the server exit. It ignores SIGTERM, so that workers can use MPI during the grace time.
  void shut_down();

 private:
  void handle_frame(std::string_view frame);
  void ended(const ToolResult& result);

  Handlers handlers_;
  ScratchFolder folder_;  // for the files of libpmix and of Open MPI
  std::optional<link::Channel> channel_;
  Timer start_timer_;
  Child server_;
  std::string fault_;  // why the agent killed the server
  bool is_shut_down_ = false;
};

}  // namespace platoon::agent
