#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/processes/scratch_folder.hpp"
#include "base/children.hpp"
#include "link/channel.hpp"
#include "link/mpi.hpp"

namespace platoon::agent {

// This host's platoon-pmix, for one attempt. The agent is static, and cannot load libpmix itself.
class PmixChild {
 public:
  struct Handlers {
    std::function<void(std::vector<Environment>)> on_ready;  // with variables, by local rank
    std::function<void(const link::MpiReport&)> on_report;
    std::function<void(int rank, const std::string& text)> on_log;
    std::function<void(const std::string& why)> on_end;  // unless it was dismissed
  };

  // `worker` gives the environment in which to find libpmix. Throws std::system_error.
  PmixChild(EventLoop& loop, Children& children, const SpawnRequest& worker,
            const link::MpiSetup& setup, Clock::duration patience, Handlers handlers);

  void receive(const link::Fenced& fenced);
  // It ignores SIGTERM, so that workers can use MPI in their grace, and exits after this.
  void dismiss();

 private:
  void hear(std::string_view frame);
  void ended(const ToolResult& result);

  Handlers handlers_;
  ScratchFolder folder_;  // for the files of libpmix and of Open MPI
  std::optional<link::Channel> channel_;
  Timer start_timer_;
  pid_t pid_ = 0;
  std::string fault_;  // why the agent killed it
  bool is_dismissed_ = false;
  const std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

}  // namespace platoon::agent
