#include "agent/services/carried_agents.hpp"

#include "agent/processes/inheritance.hpp"
#include "base/text.hpp"

namespace platoon::agent {
namespace {

constexpr std::size_t kLongestAgentError = 1000;

}  // namespace

void CarriedAgents::start(const link::RunAgent& run,
                          const std::function<void(link::Reply::Body)>& reply) {
  auto [near, far] = make_socket_pair();
  tunnels_.open(run.tunnel, std::move(near));
  Carried agent{.run = run, .reply = reply, .link = std::move(far)};
  if (!run.server.key.empty()) {
    agent.queue_socket = servers_.connect(run.server);
    agent.error = make_shared_memory(0);
    const auto on_exit = [this, tunnel = run.tunnel](ExitStatus status) {
      ended(tunnel, {status, "", read_all(running_.at(tunnel).error, kLongestAgentError)});
    };
    agent.fork = servers_.fork_agent(
        run.server.key, agent.link, agent.error, agent.queue_socket, on_exit,
        [this, tunnel = run.tunnel](Child child) { forked(tunnel, std::move(child)); });
  }
  if (!agent.fork) spawn_agent(agent);
  running_[run.tunnel] = std::move(agent);
}

void CarriedAgents::forked(std::uint32_t tunnel, Child child) {
  Carried& agent = running_.at(tunnel);
  agent.child = std::move(child);
  try {
    if (agent.child.pid() == 0) spawn_agent(agent);
  } catch (const std::system_error& error) {
    return ended(tunnel, {.error = error.what()});
  }
  agent.link.close();
  agent.queue_socket.close();
}

void CarriedAgents::spawn_agent(Carried& agent) {
  const Fd link = std::move(agent.link);
  const Fd queue_socket = std::move(agent.queue_socket);
  agent.error.close();
  Environment environment = current_environment();
  if (queue_socket) {
    environment[kQueueSocketVariable] = pass_to_next_child(queue_socket);
    environment[kWhyUnfitVariable] = servers_.why_unfit(agent.run.server.key);
  }
  // The agent's file may have been removed or replaced since this one started.
  agent.child = children_.run_tool(
      {.path = "/proc/self/exe",
       .arguments = {"platoon-agent"},
       .environment = environment,
       .input = link.get(),
       .output = link.get()},
      [this, tunnel = agent.run.tunnel](const ToolResult& result) { ended(tunnel, result); });
}

void CarriedAgents::ended(std::uint32_t tunnel, const ToolResult& result) {
  const std::string said(trim(result.error).substr(0, kLongestAgentError));
  running_.extract(tunnel).mapped().reply(Problem{
      Problem::Code::agent_failed, said.empty() ? "the agent " + result.status.describe() : said});
  if (running_.empty() && on_done_) on_done_();
}

void CarriedAgents::close_all(Callback on_done) {
  for (const auto& [tunnel, agent] : running_) tunnels_.close(tunnel);
  // Those that still wait for a fork server have nothing to stop.
  std::erase_if(running_, [](const auto& entry) { return entry.second.child.pid() == 0; });
  if (running_.empty()) return on_done();
  on_done_ = std::move(on_done);
}

}  // namespace platoon::agent
