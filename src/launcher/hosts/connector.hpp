#pragma once

// What the sessions of one command share: the choice of transport, the queue of logins, the
// questions that ssh puts to the user, and the agent that is sent to hosts.

#include <memory>
#include <optional>

#include "launcher/hosts/agent_delivery.hpp"
#include "launcher/hosts/login_queue.hpp"
#include "launcher/hosts/transports/prompts.hpp"
#include "launcher/hosts/transports/slurm_jobs.hpp"
#include "launcher/hosts/transports/transport.hpp"
#include "launcher/terminal/startup_progress.hpp"
#include "link/messages.hpp"

namespace platoon::launcher {

inline std::int64_t to_milliseconds(config::Seconds time) {
  return std::chrono::ceil<std::chrono::milliseconds>(time).count();
}

// It must outlive the sessions. Unit tests override its methods to fake the transport.
class Connector {
 public:
  // Joins `socket` to a new agent on `host`, through the link that a queue has there.
  using Carrier = std::function<std::unique_ptr<Transport>(const config::Host& host, Fd socket,
                                                           Transport::OnEnd on_end)>;

  Connector(EventLoop& loop, Children& children, Console& console, const config::Plan& plan);
  virtual ~Connector() = default;

  // Picks a transport, and connects `socket` to the local agent or to a remote host's shell. Throws
  // if nothing could be started.
  virtual std::unique_ptr<Transport> start(const config::Host& host, Fd socket,
                                           Transport::OnEnd on_end, LoginPurpose purpose);

  // Whether `start` leads straight to an agent, and not to a shell.
  bool starts_agent(const config::Host& host) const { return host.is_local || carrier; }

  // Warns that a host is being waited for. Only the first call prints.
  void warn_of_wait(const std::string& why, config::Seconds timeout);

  EventLoop& loop;
  Children& children;
  const config::Plan& plan;
  Environment environment = current_environment();
  Carrier carrier;  // set in a job that a queue has started, or that uses links which linger
  const std::chrono::milliseconds host_timeout{to_milliseconds(plan.host_timeout.value)};
  const std::chrono::milliseconds heartbeat{link::heartbeat_interval_ms(host_timeout.count())};
  StartupProgress progress;
  Prompts prompts;
  LoginQueue logins;
  AgentImages agent_images;

 private:
  Console& console_;
  SlurmJobs slurm_jobs_{children};
  SshRoutes ssh_routes_;
  bool has_warned_ = false;
};

}  // namespace platoon::launcher
