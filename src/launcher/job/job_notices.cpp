#include "launcher/job/job_notices.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.hpp"
#include "launcher/job/notify.hpp"
#include "launcher/job/start/file_warnings.hpp"

namespace platoon::launcher {

void JobNotices::host_silent(HostId host) {
  const std::optional<Problem> failed = hosts_[host].failed_login();
  console_.say(fmt::format("warning: {} does not answer; waiting up to {:g} s in all{}",
                           hosts_.name(host), plan_.host_timeout.value.count(),
                           failed ? "\n  a new login failed: " + failed->what : ""));
}

void JobNotices::link_resumed(HostId host, Clock::duration outage) {
  const int outage_ms = static_cast<int>(outage / std::chrono::milliseconds(1));
  record_.log_event("link_resumed", {{"host", hosts_.name(host)}, {"silent_ms", outage_ms}});
  console_.inform(fmt::format("the link to {} goes on over a new connection", hosts_.name(host)));
}

void JobNotices::host_left_out(const Failure& failure) {
  record_.log_event("host_left_out",
                    {{"host", hosts_.name(*failure.host)}, {"message", failure.problem.text()}});
  console_.say("warning: going on without " +
               join(split(describe(failure, roster_), '\n'), "\n  "));
}

void JobNotices::workers_abandoned(HostId host) {
  const auto may_run = [host](const Roster::Process& process) {
    return process.host == host && process.pid != 0 && !process.status;
  };
  if (std::ranges::none_of(roster_.processes, may_run)) return;
  console_.say(
      fmt::format("warning: the workers on {} cannot be reached, and may run for up to "
                  "{:g} s more (--host-timeout)",
                  hosts_.name(host), plan_.host_timeout.value.count()));
}

void JobNotices::processes_survived(HostId host, const std::vector<int>& pids) {
  for (const int pid : pids) {
    record_.log_event("process_survived", {{"host", hosts_.name(host)}, {"pid", pid}});
    console_.say(
        fmt::format("warning: process {} on {} could not be killed; it is another "
                    "user's, or stuck in the kernel",
                    pid, hosts_.name(host)));
  }
}

void JobNotices::files_kept(const std::vector<HostSetup>& members) {
  for (const std::string& warning : kept_file_warnings(members)) {
    if (kept_warnings_given_.insert(warning).second) console_.say("warning: " + warning);
  }
}

void JobNotices::compare_code(const IdVector<HostId, HostSetup>& setups) {
  for (const CodeDifference& difference : code_differences({setups.begin(), setups.end()}, plan_)) {
    console_.say("warning: " + difference.problem.text());
  }
}

void JobNotices::hang(const std::string& diagnosis) {
  run_hook("hang", record_.status(roster_, nullptr), diagnosis);
}

void JobNotices::restart(const Explanation& explanation, Clock::duration backoff) {
  const int next = roster_.attempt + 1;
  const auto wait = std::chrono::duration_cast<std::chrono::seconds>(backoff).count();
  console_.say(
      failure_report(fmt::format("attempt {}", next - 1), explanation, log_folder_.path()));
  console_.say(fmt::format(
      "restart {} of {}{}", next, plan_.max_restarts.value,
      wait == 0 ? "" : fmt::format(" in {} s, since attempts keep failing at once", wait)));
  record_.log_event("restart", {{"attempt", next}});
  run_hook("restart", record_.status(roster_, nullptr), explanation.cause);
}

void JobNotices::job_ended(const Outcome& outcome) {
  const JobStatus status = record_.status(roster_, &outcome);
  run_hook("job_ended", status, status.state == "failed" ? status.cause().message : "");
}

void JobNotices::run_hook(const char* event, const JobStatus& status, const std::string& detail) {
  notify(connector_.children, {plan_.notify.value, connector_.environment}, log_folder_, status,
         event, detail);
}

}  // namespace platoon::launcher
