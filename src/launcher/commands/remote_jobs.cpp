#include "launcher/commands/remote_jobs.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include <fmt/core.h>

#include "base/text.hpp"
#include "base/wire.hpp"
#include "config/error.hpp"
#include "config/messages.hpp"
#include "launcher/commands/common.hpp"
#include "launcher/hosts/host_set.hpp"
#include "launcher/terminal/front_end.hpp"
#include "launcher/terminal/job_process.hpp"
#include "launcher/watch/presentation.hpp"
#include "link/local_socket.hpp"
#include "link/tunnels.hpp"

namespace platoon::launcher {
namespace {

// Unless the user has set a host timeout. Somebody is waiting, and no job depends on it.
constexpr config::Seconds kReachTimeout{10};
constexpr config::Seconds kDismissalTimeout{5};

// The command sends this with the socket that is to be joined, and waits for the DialResult.
struct DialRequest {
  std::string host;
  std::string job_id;
  static auto fields(auto& self) { return std::tie(self.host, self.job_id); }
};

struct DialResult {
  std::optional<Problem> problem;
  bool is_there = false;
  static auto fields(auto& self) { return std::tie(self.problem, self.is_there); }
};

// The name comes from a file, and becomes an argument of ssh or of the command of --rsh.
bool is_plain_host_name(const std::string& name) {
  return !name.empty() && name.front() != '-' && std::ranges::all_of(name, [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '.' || c == '_';
  });
}

// The helper process. It logs in to all hosts at once, and stops the loop when the command has
// gone.
class JobRelay {
 public:
  JobRelay(Connector& connector, Fd command)
      : loop_(connector.loop),
        command_(loop_, std::move(command)),
        hosts_(connector, connector.plan.hosts,
               {.on_connected =
                    [this](HostId host, const link::Hello& hello) {
                      true_names_[host] = hello.host_name;
                    },
                .on_message =
                    [this](HostId host, const link::ToLauncher& message) {
                      const auto* frame = std::get_if<link::TunnelFrame>(&message);
                      if (frame != nullptr) tunnels_of(host).receive(*frame);
                    },
                .on_lost = [this](HostId host, const Problem&) { tunnels_.erase(host); }}) {
    await_request();
  }

 private:
  link::Tunnels& tunnels_of(HostId host) {
    const auto send = [this, host](const link::TunnelFrame& frame) { hosts_.send(host, frame); };
    return tunnels_.try_emplace(host, loop_, send).first->second;
  }

  void await_request() {
    command_.when_readable([this] {
      std::optional<link::local_socket::Packet> packet =
          link::local_socket::receive(command_.get());
      if (!packet) return loop_.stop();
      dial(wire::decode<DialRequest>(packet->bytes), std::move(packet->descriptor));
      await_request();
    });
  }

  void dial(const DialRequest& request, Fd socket) {
    const std::vector<HostId> ids = hosts_.ids();
    const HostId host =
        *std::ranges::find(ids, request.host, [this](HostId id) { return hosts_.name(id); });
    const std::uint32_t tunnel = ++last_tunnel_;
    tunnels_of(host).open(tunnel, std::move(socket));
    const auto answer = [this, host, tunnel](const Result<link::JobJoined>& joined) {
      DialResult result{joined.problem, joined.reply.is_there};
      if (!result.is_there) tunnels_of(host).close(tunnel);
      // Only the job's own host can tell that it is gone.
      if (!result.is_there && !result.problem && true_names_[host] != hosts_.name(host)) {
        result.problem = {Problem::Code::name_unknown,
                          "that name leads to " + config::printable(true_names_[host]),
                          "give it the right HostName in ~/.ssh/config"};
      }
      link::local_socket::send(command_.get(), wire::encode(result), -1);
    };
    request_ = hosts_.ask(host, link::JoinJob{tunnel, watch::kSocketStem, request.job_id},
                          kNoDeadline, answer);
  }

  EventLoop& loop_;
  AsyncFd command_;
  std::map<HostId, std::string> true_names_;
  HostSet hosts_;
  std::map<HostId, link::Tunnels> tunnels_;
  std::uint32_t last_tunnel_ = link::kRsyncTunnel;
  PendingRequest request_;
};

// Behind a front end, so that a login can put its questions to the user.
int relay_main(const std::set<std::string>& hosts, Fd command) {
  const config::Plan plan = plan_to_reach(hosts);
  return run_behind_front_end([&](Fd front_end) {
    return run_job_process(std::move(front_end), [&](auto& loop, auto& children, auto& console) {
      console.be_quiet();
      console.listen({.on_signal = [&loop](const Signalled&) { loop.stop(); }});
      Connector connector(loop, children, console, plan);
      const JobRelay relay(connector, std::move(command));
      loop.run();
      return kSuccess;
    });
  });
}

// The command's handle on the helper.
class RelayProcess {
 public:
  explicit RelayProcess(const std::set<std::string>& hosts) {
    auto [near, far] = make_socket_pair(SOCK_SEQPACKET);
    pid_ = ::fork();
    if (pid_ < 0) throw_errno("cannot start a process to reach other hosts");
    socket_ = std::move(near);
    if (pid_ != 0) return;
    socket_.close();
    Fd command = std::move(far);
    ::_exit(reporting_errors([&] { return relay_main(hosts, std::move(command)); }));
  }

  RelayProcess(const RelayProcess&) = delete;
  ~RelayProcess() {
    socket_.close();
    ::waitpid(pid_, nullptr, 0);
  }

  Fd dial(const std::string& host, const std::string& job_id) const {
    auto [near, far] = make_socket_pair();
    link::local_socket::send(socket_.get(), wire::encode(DialRequest{host, job_id}), far.get());
    const auto packet = link::local_socket::receive(socket_.get());
    if (!packet) throw ProblemError(Problem::Code::link_lost, "the login was interrupted");
    const auto result = wire::decode<DialResult>(packet->bytes);
    if (result.problem) throw ProblemError(*result.problem);
    set_nonblocking(near.get());
    return result.is_there ? std::move(near) : Fd();
  }

 private:
  pid_t pid_ = 0;
  Fd socket_;
};

bool may_be_reached(const watch::JobView& job) {
  return job.is_elsewhere && !job.is_over() && job.other_user.empty() && job.slurm_job.empty() &&
         is_plain_host_name(job.launcher_host);
}

}  // namespace

config::Plan plan_to_reach(const std::set<std::string>& names, std::optional<config::Plan> launch) {
  config::Plan configured;
  try {
    const Environment environment = current_environment();
    configured =
        launch ? std::move(*launch)
               : read_invocation({{"--dry-run"}, environment, working_folder(environment)}).plan;
  } catch (const std::exception&) {
    // What would keep a launch from starting must not keep a job from being stopped.
  }
  config::Plan plan;
  plan.rsh = configured.rsh;
  plan.host_timeout.value =
      configured.host_timeout.is_default() ? kReachTimeout : configured.host_timeout.value;
  for (const std::string& name : names) {
    const auto known = std::ranges::find(configured.hosts, name, &config::Host::name);
    if (known != configured.hosts.end()) {
      plan.hosts.push_back({.name = name,
                            .user = known->user,
                            .port = known->port,
                            .is_local = known->is_local,
                            .step = known->step});
    } else if (is_plain_host_name(name)) {
      plan.hosts.push_back({.name = name, .is_local = name == this_host_name()});
    } else {
      throw config::Error(config::quote(name) + " in the job's record is not a host's name");
    }
  }
  return plan;
}

void reach_other_hosts(std::span<watch::KnownJob> jobs) {
  std::set<std::string> hosts;
  for (const watch::KnownJob& job : jobs) {
    if (may_be_reached(job.view())) hosts.insert(job.view().launcher_host);
  }
  if (hosts.empty()) return;
  const auto relay = std::make_shared<RelayProcess>(hosts);
  for (watch::KnownJob& job : jobs) {
    if (!may_be_reached(job.view())) continue;
    job.reach_through([relay, host = job.view().launcher_host](const std::string& job_id) {
      return relay->dial(host, job_id);
    });
  }
}

void dismiss_agents(config::Plan plan, const std::string& job_id) {
  std::erase_if(plan.hosts, [](const config::Host& host) { return host.is_local || host.step; });
  if (plan.hosts.empty()) return;
  plan.host_timeout.value = kDismissalTimeout;
  run_behind_front_end([&](Fd front_end) {
    return run_job_process(std::move(front_end), [&](auto& loop, auto& children, auto& console) {
      console.be_quiet();
      console.can_ask = false;
      console.listen({.on_signal = [&loop](const Signalled&) { loop.stop(); }});
      Connector connector(loop, children, console, plan);
      HostSet hosts(connector, plan.hosts, {});
      const PendingRequest request =
          hosts.ask(hosts.ids(), link::DismissAgents{job_id}, connector.host_timeout,
                    [&loop](const auto&) { loop.stop(); });
      loop.run();
      return kSuccess;
    });
  });
}

void dismiss_agents(const watch::JobView& job) {
  std::set<std::string> names;
  for (const JobStatus::Host& host : job.hosts) {
    const bool may_wait = host.connection != "local" && host.connection != "srun";
    if (may_wait && is_plain_host_name(host.name)) names.insert(host.name);
  }
  if (!names.empty() && job.other_user.empty()) dismiss_agents(plan_to_reach(names), job.id);
}

std::string describe_unreachable(const watch::KnownJob& job) {
  const std::optional<Problem>& problem = job.unreachable();
  if (!problem) return "";
  return fmt::format("cannot reach {}, where {} was launched: {}",
                     config::printable(job.view().launcher_host), watch::title_of(job.view()),
                     join(split(problem->text(), '\n'), "\n  "));
}

}  // namespace platoon::launcher
