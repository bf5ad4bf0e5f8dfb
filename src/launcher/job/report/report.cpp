#include "launcher/job/report/report.hpp"

#include <algorithm>
#include <csignal>
#include <map>
#include <set>

#include <fmt/core.h>

#include "base/text.hpp"
#include "launcher/job/report/hints.hpp"
#include "launcher/job/report/printed_error.hpp"
#include "launcher/job/report/stall_report.hpp"

namespace platoon::launcher {
namespace {

constexpr std::size_t kHostsNamed = 8;

using Lines = std::vector<std::string>;

// Hosts with the same problem share a line.
void list_problems(Lines& lines, const std::vector<Failure>& failures, const Roster& roster) {
  std::map<std::string, std::multiset<std::optional<HostId>>> hosts_by_text;
  for (const Failure& failure : failures)
    hosts_by_text[failure.problem.text()].insert(failure.host);
  for (const Failure& failure : failures) {
    const auto entry = hosts_by_text.extract(failure.problem.text());
    if (!entry) continue;
    const auto& hosts = entry.mapped();
    Lines names;
    for (const std::optional<HostId> host : hosts)
      names.push_back(host ? roster.names[*host] : "launcher");
    const std::size_t shown = names.size() > kHostsNamed + 1 ? kHostsNamed : names.size();
    lines.push_back(
        fmt::format("{}: {}", first_few(names, shown), join(split(entry.key(), '\n'), "\n    ")));
  }
}

std::string name_of(const Roster::Process& process, const Roster& roster) {
  if (process.role == Role::controller) return "the controller";
  return fmt::format("rank {} on {}", *process.rank(), roster.names[process.host]);
}

// How a process other than the root cause has ended; null if there is nothing to report.
const char* ending_of(const Roster::Process& worker, const std::optional<Symptom>& error) {
  if (!worker.status) return worker.pid != 0 ? "lost with the host" : nullptr;
  if (worker.status->succeeded()) return nullptr;
  const int sent = worker.ended_in.signal_sent;
  if (sent == SIGKILL) return "killed by Platoon, as SIGTERM did not end them";
  if (sent != 0 && worker.status->signal == SIGTERM) return "stopped by Platoon";
  if (error && error->timed_out) return "timed out while waiting";
  if (error ? error->lost_peer : worker.status->signal == SIGPIPE) return "failed as a consequence";
  return sent != 0 && !error ? "stopped by Platoon" : "also failed";
}

void list_endings(Lines& lines, const Roster& roster, const Failure& cause,
                  const OutputOf& output_of) {
  std::map<std::string, std::vector<ProcessId>> by_ending;
  for (const Roster::Process& process : roster.processes) {
    if (process.id == cause.process) continue;
    if (const char* ending = ending_of(process, output_of(process.id).symptom)) {
      by_ending[ending].push_back(process.id);
    }
  }
  for (const auto& [ending, ids] : by_ending) {
    lines.push_back(fmt::format("{}: {}", ending, describe_processes(ids, roster)));
  }
}

void quote_output(Explanation& explanation, const Roster& roster, ProcessId id,
                  const OutputOf& output_of) {
  const FinalOutput output = output_of(id);
  const Roster::Process& process = roster.processes[id];
  explanation.last_lines = lines_to_quote(output.text);
  explanation.hints = hints_for(roster, process, output.text);
  if (output.silence) {
    explanation.others.push_back(
        fmt::format("it had printed nothing for {}",
                    describe_duration(std::chrono::floor<std::chrono::seconds>(*output.silence))));
  }
  explanation.log = process.log + (output.is_standard_error ? ".err" : ".out");
}

// A program can fail and then hang on its way out, in a thread or a library's teardown.
void quote_first_to_fail(Explanation& explanation, const Roster& roster, const OutputOf& output_of,
                         Clock::time_point stalled_at) {
  const Roster::Process* first = nullptr;
  Clock::time_point onset = stalled_at;
  for (const Roster::Process& process : roster.processes) {
    const std::optional<Symptom> symptom = output_of(process.id).symptom;
    const bool was_running = !process.tree.empty();
    if (!was_running || !symptom || !symptom->uncaught || symptom->lost_peer) continue;
    if (symptom->at < onset) std::tie(first, onset) = std::pair(&process, symptom->at);
  }
  if (first == nullptr) return;
  quote_output(explanation, roster, first->id, output_of);
  explanation.hints.insert(explanation.hints.begin(),
                           name_of(*first, roster) + " printed this error, and had not exited");
}

void quote_timeout(Explanation& explanation, const Roster& roster, const Failure& cause,
                   const OutputOf& output_of) {
  for (const Roster::Process& process : roster.processes) {
    const FinalOutput output = output_of(process.id);
    if (!output.symptom || !output.symptom->timed_out) continue;
    explanation.last_lines = {timeout_line_of(output.text)};
    break;
  }
  if (!cause.awaited) return;
  explanation.log = roster.processes[*cause.awaited].log + ".err";
  explanation.hints = {
      "if that rank is only slow there, allow more time, as with init_process_group(timeout=...)"};
}

// A rank that has lost a peer, when none here has ended before it, is not to blame.
void point_elsewhere(Explanation& explanation, const Roster& roster, ProcessId id,
                     const OutputOf& output_of) {
  const std::optional<Symptom> symptom = output_of(id).symptom;
  const auto has_left = [](const Roster::Process& process) {
    return process.status && process.status->succeeded() && process.ended_in.signal_sent == 0;
  };
  if (!symptom || !symptom->lost_peer || roster.processes[id].was_killed_from_outside() ||
      std::ranges::any_of(roster.processes, has_left)) {
    return;
  }
  explanation.is_elsewhere = true;
  explanation.cause = fmt::format("the cause is probably on another host, since {} lost a peer",
                                  name_of(roster.processes[id], roster));
  explanation.hints.push_back(
      fmt::format("this launcher has only {} of {}; see the reports of the other hosts' launchers",
                  describe_ranks(roster.ranks()), roster.world_size()));
}

std::string stop_report(const Outcome& outcome, const Roster& roster) {
  std::string report = "the job was stopped by " + signal_name(outcome.signal);
  if (!outcome.stop_reason.empty()) report += ", because " + outcome.stop_reason;
  std::vector<ProcessId> killed;
  for (const Roster::Process& process : roster.processes) {
    if (process.ended_in.signal_sent == SIGKILL) killed.push_back(process.id);
  }
  if (killed.empty()) return report;
  return report + "\n  killed with SIGKILL, so any save was cut short: " +
         describe_processes(killed, roster);
}

}  // namespace

std::string describe(const Failure& failure, const Roster& roster) {
  std::string said = failure.problem.text();
  if (!failure.host) return said;
  if (!failure.process) return fmt::format("{}: {}", roster.names[*failure.host], said);
  const Roster::Process& process = roster.processes[*failure.process];
  std::string text = name_of(process, roster);
  if (process.role == Role::worker) text += fmt::format(" ({})", process.device);
  if (!said.empty()) return text + " " + said;
  const int signal = failure.status.signal;
  if (signal != 0 && signal == process.ended_in.signal_sent) {
    return text + " failed first, and was still exiting when Platoon stopped it";
  }
  const bool is_usually_platoons = signal == SIGKILL || signal == SIGTERM;
  return fmt::format("{} {}{}", text, failure.status.describe(),
                     is_usually_platoons ? ", which Platoon did not send" : "");
}

std::string stop_notice(const Outcome& outcome, const Roster& roster) {
  if (outcome.failures.empty()) {
    return fmt::format("got {}; stopping the job{}", signal_name(outcome.signal),
                       outcome.signal == SIGINT ? " (Ctrl-C again kills it at once)" : "");
  }
  const Failure& first = outcome.failures.front();
  if (first.is(Problem::Code::collective_timeout))
    return first.problem.what + "; stopping the workers";
  if (!first.host) return "stopping the workers";
  return fmt::format("{} failed; stopping the workers",
                     first.process ? name_of(roster.processes[*first.process], roster)
                                   : roster.names[*first.host]);
}

Explanation explain(const std::vector<Failure>& failures, const Roster& roster,
                    const OutputOf& output_of) {
  const Failure& cause = failures.front();
  Explanation explanation{describe(cause, roster)};
  if (cause.is(Problem::Code::stalled)) {
    explanation.others = describe_stall(roster);
    quote_first_to_fail(explanation, roster, output_of, cause.noticed_at);
    return explanation;
  }
  if (cause.is(Problem::Code::collective_timeout))
    quote_timeout(explanation, roster, cause, output_of);
  if (cause.process) quote_output(explanation, roster, *cause.process, output_of);
  if (cause.process && roster.part.is_partial())
    point_elsewhere(explanation, roster, *cause.process, output_of);
  std::vector<Failure> of_hosts;
  std::copy_if(failures.begin() + 1, failures.end(), std::back_inserter(of_hosts),
               [&](const Failure& failure) {
                 return !failure.process && (failure.host || !failure.is(cause.problem.code));
               });
  list_problems(explanation.others, of_hosts, roster);
  list_endings(explanation.others, roster, cause, output_of);
  return explanation;
}

std::string failure_report(const std::string& subject, const Explanation& explanation,
                           const std::string& log_folder) {
  Lines lines{fmt::format("{} failed: {}", subject, explanation.cause)};
  for (const std::string& line : explanation.last_lines) lines.push_back("| " + line);
  for (const std::string& hint : explanation.hints) lines.push_back("hint: " + hint);
  lines.insert(lines.end(), explanation.others.begin(), explanation.others.end());
  lines.push_back(explanation.log.empty()
                      ? "logs: " + log_folder
                      : fmt::format("its log: {}/{}", log_folder, explanation.log));
  return join(lines, "\n  ");
}

std::string final_report(const Outcome& outcome, const Roster& roster,
                         const Explanation& explanation, const std::string& log_folder) {
  if (!outcome.obstacles.empty()) {
    Lines lines{outcome.attempt < 0 ? "no worker was started:"
                                    : "the job failed, and could not be restarted:"};
    list_problems(lines, outcome.obstacles, roster);
    if (outcome.attempt >= 0) lines.push_back("logs: " + log_folder);
    return join(lines, "\n  ");
  }
  if (!outcome.failures.empty()) {
    const std::string subject =
        outcome.attempt == 0
            ? "the job"
            : fmt::format("after {}, the job", count_of(outcome.attempt, "restart"));
    return failure_report(subject, explanation, log_folder);
  }
  if (outcome.signal == 0) return "";
  return stop_report(outcome, roster) + "\n  logs: " + log_folder;
}

}  // namespace platoon::launcher
