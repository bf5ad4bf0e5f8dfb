#include "agent/services/carried_agents.hpp"

#include "base/text.hpp"

namespace platoon::agent {

void CarriedAgents::start(const link::RunAgent& run,
                          const std::function<void(link::Reply::Body)>& reply) {
  auto [near, far] = make_socket_pair();
  tunnels_.open(run.tunnel, std::move(near));
  const auto on_exit = [this, reply, tunnel = run.tunnel](const ToolResult& result) {
    const std::string said(trim(result.error).substr(0, 1000));
    reply(Problem{Problem::Code::agent_failed,
                  said.empty() ? "the agent " + result.status.describe() : said});
    running_.erase(tunnel);
    if (running_.empty() && on_done_) on_done_();
  };
  // The agent's file may have been removed or replaced since this one started.
  running_[run.tunnel] = children_.run_tool({.path = "/proc/self/exe",
                                             .arguments = {"platoon-agent"},
                                             .environment = current_environment(),
                                             .input = far.get(),
                                             .output = far.get()},
                                            on_exit);
}

void CarriedAgents::close_all(Callback on_done) {
  if (running_.empty()) return on_done();
  on_done_ = std::move(on_done);
  for (const auto& [tunnel, agent] : running_) tunnels_.close(tunnel);
}

}  // namespace platoon::agent
