#pragma once

// A transport starts a program on a host, with its standard input and output joined to a socket.
// There is one for the local host, one for SSH, one for --rsh and one for srun.

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "base/children.hpp"
#include "base/problem.hpp"
#include "config/plan.hpp"

namespace platoon::launcher {

class Prompts;
class SlurmJobs;
struct SshRoute;

// A login to take up a link is tried once, and shows no progress. `bypassing` also keeps out of a
// connection that ssh shares between sessions.
enum class LoginPurpose : std::uint8_t { new_agent, resuming, bypassing };

// How each SSH login has last been made, by its arguments.
using SshRoutes = std::map<std::vector<std::string>, std::shared_ptr<SshRoute>>;

struct TransportContext {
  EventLoop& loop;
  Children& children;
  Prompts& prompts;
  SlurmJobs& slurm_jobs;
  SshRoutes& ssh_routes;
  const Environment& environment;
  std::chrono::milliseconds host_timeout;
  LoginPurpose purpose = LoginPurpose::new_agent;
};

// Destroying a transport gives up on the host. An agent that still runs sees its link end, and
// cleans up.
class Transport {
 public:
  // Runs once, from the loop, when nothing of the transport is left. The problem is for the user,
  // in case the end was not expected.
  using OnEnd = std::function<void(const Problem&)>;

  virtual ~Transport() = default;
  // The name for job.json. It may change until the agent greets.
  virtual std::string name() const = 0;
  // Whether another process is still logging in for it, and will say how that has gone.
  virtual bool awaits_login() const { return false; }
};

// The command for a remote host. It is one word, so it means the same to every login shell and to a
// transport that has none. AgentDelivery sends it a script.
inline constexpr const char* kRemoteCommand = "/bin/sh";

// `socket` becomes the program's input and output. These throw if nothing could be started.
std::unique_ptr<Transport> start_local_agent(const TransportContext& context,
                                             const std::string& agent_path, Fd socket,
                                             Transport::OnEnd on_end);
std::unique_ptr<Transport> start_ssh_shell(const TransportContext& context,
                                           const config::Host& host, Fd socket,
                                           Transport::OnEnd on_end);
// `command` is the value of --rsh.
std::unique_ptr<Transport> start_rsh_shell(const TransportContext& context,
                                           const std::string& command, const config::Host& host,
                                           Fd socket, Transport::OnEnd on_end);
// `program` is kRemoteCommand, or on this host the agent.
std::unique_ptr<Transport> start_slurm_step(const TransportContext& context,
                                            const config::SlurmStep& place,
                                            const std::string& program, Fd socket,
                                            Transport::OnEnd on_end);

}  // namespace platoon::launcher
