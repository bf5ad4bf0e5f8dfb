#include "launcher/job/stop_requests.hpp"

#include <csignal>
#include <ctime>

#include <fmt/core.h>

#include "base/text.hpp"
#include "launcher/hosts/transports/slurm_grants.hpp"

namespace platoon::launcher {
namespace {

// Wrappers pass a signal on within this time; `uv run` waits 0.2 s.
constexpr std::chrono::seconds kOneRequest{1};
// How much later than an agent the launcher may get the same signal.
constexpr std::chrono::milliseconds kAgentsLead{500};
// How long the final report waits for scontrol.
constexpr std::chrono::seconds kScontrolTimeout{2};
constexpr int kMostScontrolCalls = 3;
// With this little left of a Slurm job, a signal is taken for the warning of its `--signal`, which
// a batch script may have passed on.
constexpr std::time_t kNearEndSeconds = 3600;

// Empty if the job goes on. `job` is scontrol's line on it, with times in seconds since 1970.
std::string why_slurm_ends(std::string_view job) {
  const std::string state = scontrol_field(job, "JobState");
  const std::time_t now = std::time(nullptr);
  const auto time_of = [job](const char* name) {
    return parse_number<std::time_t>(scontrol_field(job, name));
  };
  if (state == "PREEMPTED" || time_of("PreemptTime")) return "Slurm has preempted it";
  if (state == "TIMEOUT" || scontrol_field(job, "Reason") == "TimeLimit") {
    return "it has reached Slurm's time limit";
  }
  if (state != "RUNNING") return "Slurm is ending it";
  const std::time_t left = time_of("EndTime").value_or(now + 2 * kNearEndSeconds) - now;
  return left > kNearEndSeconds ? "" : "Slurm's time limit is near";
}

}  // namespace

StopRequests::StopRequests(Connector& connector, Handlers handlers)
    : connector_(connector),
      handlers_(std::move(handlers)),
      slurm_job_(value_of(connector.environment, "SLURM_JOB_ID")) {}

void StopRequests::receive(const Signalled& request) {
  const bool skips_grace = request.sender == Sender::stop_now || is_deliberate_repeat(request);
  if (!first_) std::tie(first_, first_at_) = std::pair(request, Clock::now());
  was_typed_ |= request.sender == Sender::keyboard;
  agents_signals_.clear();

  if (request.sender == Sender::slurm) {
    was_sent_by_slurm_ = true;
    grace_timer_.cancel();
  }
  const bool may_be_slurms = request.sender == Sender::slurm ||
                             (request.sender == Sender::process && request.signal == SIGTERM);
  if (may_be_slurms && !slurm_job_.empty() && scontrol_calls_ == 0) {
    is_grace_lifted_ = connector_.plan.grace.is_default();
    if (is_grace_lifted_) handlers_.on_grace_lifted();
    ask_slurm();
  }
  handlers_.on_stop(request.signal, skips_grace);
}

bool StopRequests::is_deliberate_repeat(const Signalled& request) const {
  if (!first_ || request.sender == Sender::slurm) return false;
  if (request.signal != SIGINT && request.signal != SIGQUIT) return false;
  return (was_typed_ && request.sender == Sender::keyboard) ||
         Clock::now() - first_at_ >= kOneRequest;
}

// Slurm signals a job's steps, and so the agents, but not always its batch script.
void StopRequests::agent_signalled(HostId id, const config::Host& host, int signal) {
  if (!slurm_job_.empty() && (host.step || host.is_local)) return receive({signal, Sender::slurm});
  if (first_) return;
  agents_signals_.emplace(id, signal);
  if (!fault_timer_.pending()) fault_timer_.start(kAgentsLead, [this] { report_host_faults(); });
}

void StopRequests::report_host_faults() {
  for (const auto& [host, signal] : std::exchange(agents_signals_, {})) {
    handlers_.on_host_fault(host,
                            {Problem::Code::agent_failed, "the agent got " + signal_name(signal)});
  }
}

void StopRequests::ask_slurm() {
  ++scontrol_calls_;
  const auto path = find_program("scontrol", value_of(connector_.environment, "PATH"), "/");
  if (!path) return slurm_answered({});
  SpawnRequest request{.path = *path,
                       .arguments = {"scontrol", "--oneliner", "show", "job", slurm_job_},
                       .environment = connector_.environment,
                       .dies_with_parent = true};
  request.environment["SLURM_TIME_FORMAT"] = "%s";
  try {
    scontrol_ = connector_.children.run_tool(
        request, [this](const ToolResult& result) { slurm_answered(result); });
  } catch (const std::system_error&) {
    slurm_answered({});
  }
}

void StopRequests::slurm_answered(const ToolResult& result) {
  // As Slurm ends a job, it signals scontrol along with the rest.
  if (result.status.signal != 0 && scontrol_calls_ < kMostScontrolCalls) return ask_slurm();
  bool is_known = false;
  // One number can bring up a whole array of jobs.
  for (const std::string& job : nonblank_lines(result.output)) {
    if (scontrol_field(job, "JobId") != slurm_job_) continue;
    is_known = true;
    reason_ = why_slurm_ends(job);
    if (reason_.empty() && was_sent_by_slurm_) reason_ = "Slurm has sent the signal";
    if (!reason_.empty()) {
      handlers_.say(
          fmt::format("the job is stopping because {}{}", reason_,
                      is_grace_lifted_ ? "; the workers have until Slurm kills them" : ""));
    } else if (is_grace_lifted_) {
      const std::chrono::milliseconds grace(to_milliseconds(connector_.plan.grace.value));
      grace_timer_.start(first_at_ + grace - Clock::now(),
                         [this] { handlers_.on_stop(SIGTERM, true); });
    }
  }
  // The longer grace stays, since a save that is cut short is worse than a late end.
  if (!is_known && is_grace_lifted_) {
    handlers_.say(
        "scontrol does not say whether Slurm is ending the job, so the workers' grace has no "
        "limit; `platoon stop --now` kills them");
  }
  settle();
}

void StopRequests::when_settled(Callback callback) {
  on_settled_ = std::move(callback);
  if (scontrol_.pid() == 0) return settle();
  settle_timer_.start(kScontrolTimeout, [this] { settle(); });
}

void StopRequests::settle() {
  if (on_settled_) std::exchange(on_settled_, nullptr)();
}

}  // namespace platoon::launcher
