#include "launcher/job/report/report.hpp"

#include <algorithm>
#include <csignal>
#include <map>

#include <fmt/core.h>

#include "base/text.hpp"
#include "launcher/job/report/hints.hpp"
#include "launcher/job/report/last_words.hpp"
#include "launcher/job/report/stall_report.hpp"

namespace platoon::launcher {
namespace {

constexpr std::size_t kHostsNamed = 8;

using Lines = std::vector<std::string>;

// Hosts with the same problem share a line.
void list_problems(Lines& lines, const std::vector<Failure>& failures, const Roster& roster) {
  std::map<std::string, std::vector<int>> hosts_by_message;
  for (const Failure& failure : failures) hosts_by_message[failure.message].push_back(failure.host);
  for (const Failure& failure : failures) {
    auto entry = hosts_by_message.extract(failure.message);
    if (!entry) continue;
    std::vector<int>& hosts = entry.mapped();
    std::sort(hosts.begin(), hosts.end());
    Lines names;
    for (const int host : hosts) names.push_back(host < 0 ? "launcher" : roster.names[host]);
    if (names.size() > kHostsNamed + 1) {
      names.resize(kHostsNamed);
      names.back() += fmt::format(" and {} more", hosts.size() - kHostsNamed);
    }
    lines.push_back(
        fmt::format("{}: {}", join(names, ", "), join(split(failure.message, '\n'), "\n    ")));
  }
}

std::string name_of(int rank, const Roster& roster) {
  if (roster.is_controller(rank)) return "the controller";
  return fmt::format("rank {} on {}", rank, roster.host_of(rank).name);
}

// How a process that is not to blame ended; null if that is no news.
const char* fate_of(const Roster::Worker& worker, const std::optional<Symptom>& error) {
  if (!worker.status) return worker.pid != 0 ? "lost with the host" : nullptr;
  if (worker.status->succeeded()) return nullptr;
  const int sent = worker.ended_in.signal_sent;
  if (sent == SIGKILL) return "killed by Platoon, as SIGTERM did not end them";
  if (sent != 0 && worker.status->signal == SIGTERM) return "stopped by Platoon";
  if (error ? error->lost_peer : worker.status->signal == SIGPIPE) return "failed as a consequence";
  return sent != 0 && !error ? "stopped by Platoon" : "also failed";
}

void list_fates(Lines& lines, const Roster& roster, int blamed, const LastWords& last_words) {
  std::map<std::string, std::vector<int>> ranks_by_fate;
  for (int rank = 0; rank < roster.processes(); ++rank) {
    if (rank == blamed) continue;
    if (const char* fate = fate_of(roster.process(rank), last_words(rank).symptom)) {
      ranks_by_fate[fate].push_back(rank);
    }
  }
  for (const auto& [fate, ranks] : ranks_by_fate) {
    lines.push_back(fmt::format("{}: {}", fate, describe_processes(ranks, roster)));
  }
}

void add_testimony(Explanation& explanation, const Roster& roster, int rank,
                   const Testimony& testimony) {
  explanation.last_lines = lines_to_quote(testimony.text);
  explanation.hints = hints_for(roster, rank, testimony.text);
  explanation.log = roster.process(rank).log + (testimony.is_standard_error ? ".err" : ".out");
}

// A program can fail and then hang on its way out, in a thread or a library's teardown.
void quote_first_to_fail(Explanation& explanation, const Roster& roster,
                         const LastWords& last_words, Clock::time_point stalled_at) {
  int first = -1;
  Clock::time_point onset = stalled_at;
  for (int rank = 0; rank < roster.processes(); ++rank) {
    const std::optional<Symptom> symptom = last_words(rank).symptom;
    const bool was_running = !roster.process(rank).processes.empty();
    if (!was_running || !symptom || !symptom->uncaught || symptom->lost_peer) continue;
    if (symptom->at < onset) std::tie(first, onset) = std::pair(rank, symptom->at);
  }
  if (first < 0) return;
  add_testimony(explanation, roster, first, last_words(first));
  explanation.hints.insert(explanation.hints.begin(),
                           name_of(first, roster) + " printed this error, and had not exited");
}

}  // namespace

std::string describe(const Failure& failure, const Roster& roster) {
  if (failure.host < 0) return failure.message;
  if (failure.kind != Failure::Kind::process) {
    return fmt::format("{}: {}", roster.names[failure.host], failure.message);
  }
  const Roster::Worker& worker = roster.process(failure.rank);
  std::string text = name_of(failure.rank, roster);
  if (!roster.is_controller(failure.rank)) text += fmt::format(" ({})", worker.device);
  if (!failure.message.empty()) return text + " " + failure.message;
  const int signal = failure.status.signal;
  if (signal != 0 && signal == worker.ended_in.signal_sent) {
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
  if (first.host < 0) return "stopping the workers";
  return fmt::format("{} failed; stopping the workers",
                     first.rank < 0 ? roster.names[first.host] : name_of(first.rank, roster));
}

Explanation explain(const std::vector<Failure>& failures, const Roster& roster,
                    const LastWords& last_words) {
  const Failure& cause = failures.front();
  Explanation explanation{describe(cause, roster)};
  if (cause.kind == Failure::Kind::stall) {
    explanation.others = describe_stall(roster);
    quote_first_to_fail(explanation, roster, last_words, cause.noticed_at);
    return explanation;
  }
  if (cause.rank >= 0) add_testimony(explanation, roster, cause.rank, last_words(cause.rank));
  std::vector<Failure> of_hosts;
  std::copy_if(failures.begin() + 1, failures.end(), std::back_inserter(of_hosts),
               [&](const Failure& failure) {
                 return failure.kind != Failure::Kind::process &&
                        (failure.host >= 0 || failure.kind != cause.kind);
               });
  list_problems(explanation.others, of_hosts, roster);
  list_fates(explanation.others, roster, cause.rank, last_words);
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
  return fmt::format("the job was stopped by {}\n  logs: {}", signal_name(outcome.signal),
                     log_folder);
}

}  // namespace platoon::launcher
