#include "launcher/hosts/connector.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "config/hosts/host_list.hpp"
#include "launcher/installation.hpp"
#include "launcher/terminal/console.hpp"

namespace platoon::launcher {
namespace {

std::string agent_path() { return helper_path("platoon-agent"); }

}  // namespace

Connector::Connector(EventLoop& event_loop, Children& own_children, Console& console,
                     const config::Plan& job_plan)
    : loop(event_loop),
      children(own_children),
      plan(job_plan),
      progress(loop, console, plan.hosts.size()),
      prompts(loop, console, [this] { logins.advance(); }),
      // A server waits only so long for a login that is queued behind a question.
      logins(loop, [this] { return prompts.is_open(); }),
      console_(console) {}

std::unique_ptr<Transport> Connector::start(const config::Host& host, Fd socket,
                                            Transport::OnEnd on_end, LoginPurpose purpose) {
  // The local agent is the job's own child, so that it inherits all that a child does, unless it
  // must come from a shared fork server.
  const bool is_preloaded =
      !plan.preload.value.empty() && std::ranges::any_of(plan.hosts, [&](const config::Host& one) {
        return config::identity(one) == config::identity(host);
      });
  if (carrier && (!host.is_local || host.step || is_preloaded)) {
    return carrier(host, std::move(socket), std::move(on_end));
  }
  const TransportContext context{loop,        children,    prompts,      slurm_jobs_,
                                 ssh_routes_, environment, host_timeout, purpose};
  if (host.step) {
    return start_slurm_step(context, *host.step, host.is_local ? agent_path() : kRemoteCommand,
                            std::move(socket), std::move(on_end));
  }
  if (host.is_local) {
    return start_local_agent(context, agent_path(), std::move(socket), std::move(on_end));
  }
  if (!plan.rsh.value.empty()) {
    return start_rsh_shell(context, plan.rsh.value, host, std::move(socket), std::move(on_end));
  }
  return start_ssh_shell(context, host, std::move(socket), std::move(on_end));
}

void Connector::warn_of_wait(const std::string& why, config::Seconds timeout) {
  if (std::exchange(has_warned_, true)) return;
  console_.say(fmt::format("warning: {}; trying for up to {:g} s", why, timeout.count()));
}

}  // namespace platoon::launcher
