#include "agent/preload/sweep_servers.hpp"

#include <fcntl.h>

#include "agent/processes/inheritance.hpp"
#include "base/wire.hpp"
#include "link/local_socket.hpp"

namespace platoon::agent {
namespace {

// A sweep that has had no run here for this long has ended, or waits for others' jobs.
constexpr std::chrono::seconds kSweepIdleTime{30};
constexpr std::size_t kMaxAdviceBytes = std::size_t{16} << 20;

}  // namespace

Fd SweepServers::connect(const link::SharedServer& wanted) {
  const std::string& sweep = wanted.key;
  auto [near, far] = make_socket_pair(SOCK_SEQPACKET);
  Sweep& entry = sweeps_.try_emplace(sweep, loop_).first->second;
  entry.idle.cancel();
  entry.linger = std::chrono::milliseconds(wanted.linger_ms);
  // The user may have mended the cause since the last launch.
  if (wanted.linger_ms > 0 && !why_unfit(sweep).empty()) entry.server.reset();
  watch(sweep, entry.runs.emplace(entry.runs.end(), loop_, std::move(near)));
  return std::move(far);
}

void SweepServers::watch(const std::string& id, std::list<AsyncFd>::iterator run) {
  run->when_readable([this, id, run] {
    if (!has_input(*run)) return watch(id, run);
    Sweep& sweep = sweeps_.at(id);
    if (const auto packet = link::local_socket::receive(run->get())) {
      watch(id, run);
      // Without a free descriptor the file is lost, and the next run's advice will do.
      if (!packet->descriptor) return;
      return take(sweep, wire::decode<ServerAdvice>(read_all(packet->descriptor, kMaxAdviceBytes)));
    }
    const Clock::duration idle_time = sweep.linger.count() > 0 ? sweep.linger : kSweepIdleTime;
    if (sweep.runs.size() == 1) sweep.idle.start(idle_time, [this, id] { sweeps_.erase(id); });
    sweep.runs.erase(run);
  });
}

void SweepServers::take(Sweep& sweep, const ServerAdvice& advice) {
  sweep.host_timeout = std::chrono::milliseconds(advice.host_timeout_ms);
  if (!sweep.server) {
    sweep.server
        .emplace(loop_, children_, advice.spec, ForkServer::Scope::sweep, ForkServer::Handlers{})
        .launch();
  }
  // An earlier run's folder may be gone by the time the server has to start again.
  sweep.server->set_spec(advice.spec);
  // A sweep's other runs may still suit the server, but the next launch is likely to be as this
  // one.
  if (advice.is_stale && sweep.linger.count() > 0 && sweep.server->why_unfit().empty())
    sweep.server->launch();
  sweep.server->unlearn(advice.unlearned);
  sweep.server->learn(advice.learned);
}

ForkServer::Pending SweepServers::fork_agent(const std::string& sweep, const Fd& link,
                                             const Fd& error, const Fd& socket,
                                             std::function<void(ExitStatus)> on_exit,
                                             std::function<void(Child)> on_done) {
  Sweep& entry = sweeps_.at(sweep);
  if (!entry.server || !entry.server->why_unfit().empty()) return nullptr;
  if (!program_) program_ = Fd(::open("/proc/self/exe", O_PATH | O_CLOEXEC));
  if (!folder_) folder_ = Fd(::open(".", O_PATH | O_CLOEXEC));
  if (!program_ || !folder_) return nullptr;
  Environment environment = current_environment();
  environment[kScratchIdVariable] = random_id(8);
  // The run's launcher counts this wait as silence.
  return entry.server->fork({.kind = "agent",
                             .fields = {{"environment", entries_of(environment)}},
                             .descriptors = {{"link", link.get()},
                                             {"error", error.get()},
                                             {"queue", socket.get()},
                                             {"program", program_.get()},
                                             {"folder", folder_.get()}},
                             .timeout = entry.host_timeout / 2,
                             .on_exit = std::move(on_exit),
                             .on_done = std::move(on_done)});
}

std::string SweepServers::why_unfit(const std::string& sweep) const {
  const std::optional<ForkServer>& server = sweeps_.at(sweep).server;
  return server ? server->why_unfit() : "";
}

}  // namespace platoon::agent
