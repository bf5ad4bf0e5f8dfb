// The tables, lines and summary of a sweep that presentation.hpp declares.

#include <algorithm>
#include <span>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/messages.hpp"
#include "launcher/terminal/tty.hpp"
#include "launcher/watch/cells.hpp"
#include "launcher/watch/way_of_failing.hpp"

namespace platoon::launcher::watch {
namespace {

using Runs = std::vector<const RunStatus*>;

constexpr std::size_t kRunsShown = 40;
constexpr std::size_t kCausesShown = 5;
constexpr std::size_t kNumbersShown = 12;
constexpr int kWidestValue = 24;
constexpr int kWidestCause = 200;

bool has_gone_wrong(const RunStatus& run) {
  return run.state == "failed" || (run.state == "lost" && !run.cause.empty());
}

std::string first_line(const std::string& text) {
  return cut_to(config::printable(text.substr(0, text.find('\n'))), kWidestCause);
}

std::string value_cell(const RunStatus& run, const std::string& name) {
  const auto value = run.values.find(name);
  return value == run.values.end() ? kNone : cut_to(config::printable(value->second), kWidestValue);
}

const Row& names_of(const SweepView& sweep) { return sweep.job().sweep.value().names; }

// "run 3 (lr=0.1 seed=2)".
std::string title_of(const RunStatus& run, const SweepView& sweep) {
  Row values;
  for (const std::string& name : names_of(sweep))
    values.push_back(config::printable(name) + "=" + value_cell(run, name));
  return fmt::format("run {} ({})", run.number, join(values, " "));
}

std::string time_of_run(const RunStatus& run) {
  if (run.started_at.empty() || (has_ended(run) && run.ended_at.empty())) return kNone;
  return time_between(run.started_at, run.ended_at);
}

// The runs that tell the most, by number: those that run, have failed, or are next.
Runs choose_runs(const SweepView& sweep, std::size_t room) {
  Runs runs;
  runs.reserve(sweep.runs().size());
  for (const auto& [number, run] : sweep.runs()) runs.push_back(&run);
  if (runs.size() <= room) return runs;
  const auto last = runs.begin() + static_cast<std::ptrdiff_t>(room - 1);
  std::ranges::nth_element(runs, last, {}, [](const RunStatus* run) {
    return std::tuple(run->state != "running", !has_gone_wrong(*run), has_ended(*run), run->number);
  });
  runs.erase(last, runs.end());
  std::ranges::sort(runs, {}, &RunStatus::number);
  return runs;
}

// `room` is the number of lines below the titles.
std::string table_of_runs(const SweepView& sweep, const TableOptions& options, std::size_t room,
                          const char* advice) {
  const Runs runs = choose_runs(sweep, std::max<std::size_t>(room, 2));
  const bool has_causes =
      std::ranges::any_of(runs, [](const RunStatus* run) { return has_gone_wrong(*run); });
  std::vector<Row> rows{{"RUN", "STATE", "TIME", "HOSTS"}};
  rows[0].insert(rows[0].end(), names_of(sweep).begin(), names_of(sweep).end());
  if (has_causes) rows[0].emplace_back("CAUSE");
  for (const RunStatus* run : runs) {
    Row row{std::to_string(run->number), run->state, time_of_run(*run),
            run->hosts.empty() ? kNone : list_hosts(run->hosts)};
    for (const std::string& name : names_of(sweep)) row.push_back(value_cell(*run, name));
    const std::string& cause = run->last_line.empty() ? run->cause : run->last_line;
    if (has_causes) row.push_back(cause.empty() ? kNone : first_line(cause));
    rows.push_back(std::move(row));
  }
  Row lines = lines_of(rows, options);
  for (std::size_t i = 0; i < runs.size() && options.has_colour; ++i) {
    if (has_gone_wrong(*runs[i])) lines[i + 1] = coloured(lines[i + 1], "31");
  }
  return join(lines, "\n") + "\n" + count_left_out(sweep.runs().size() - runs.size(), advice);
}

// The largest group comes first.
std::vector<Runs> group_by_cause(const SweepView& sweep) {
  std::map<std::string, std::size_t> places;
  std::vector<Runs> groups;
  for (const auto& [number, run] : sweep.runs()) {
    if (!has_gone_wrong(run)) continue;
    // A worker's cause adds only its place, which differs among runs that fail alike.
    const std::string key = way_of_failing(run) + (run.cause.starts_with("rank ") ? "" : run.cause);
    const auto [place, is_new] = places.try_emplace(key, groups.size());
    if (is_new) groups.emplace_back();
    groups[place->second].push_back(&run);
  }
  std::ranges::stable_sort(groups, std::greater{}, &Runs::size);
  return groups;
}

std::string list_numbers(const Runs& runs) {
  Row numbers;
  for (const RunStatus* run : std::span(runs).first(std::min(runs.size(), kNumbersShown)))
    numbers.push_back(std::to_string(run->number));
  return join(numbers, ", ") + (runs.size() > kNumbersShown ? ", ..." : "");
}

void describe_group(const Runs& group, const SweepView& sweep, Row& lines) {
  const RunStatus& first = *group.front();
  lines.push_back(fmt::format("{}: {}", title_of(first, sweep), first_line(first.cause)));
  if (!first.last_line.empty()) lines.push_back("  | " + first_line(first.last_line));
  const JobView run = view_of_run(sweep.job(), first);
  const std::string log = run.cause().log;
  lines.push_back("  its log: " + config::printable(run.folder + (log.empty() ? "" : "/" + log)));
  if (group.size() == 1) return;
  lines.push_back(fmt::format("  {} failed in the same way: {}",
                              count_of(group.size() - 1, "other run"),
                              list_numbers({group.begin() + 1, group.end()})));
}

}  // namespace

std::string describe_counts(RunCounts counts) {
  const std::string total = count_of(count_runs(counts), "run");
  Row parts;
  for (const char* state : {"succeeded", "failed", "running", "queued"}) {
    if (const auto entry = counts.extract(state))
      parts.push_back(fmt::format("{} {}", entry.mapped(), state));
  }
  for (const auto& [state, count] : counts) parts.push_back(fmt::format("{} {}", count, state));
  return total + ": " + config::printable(join(parts, ", "));
}

std::string as_table(const SweepView& sweep, const TableOptions& options) {
  std::string heading = heading_of(sweep.job()) + describe_counts(sweep.counts()) + "\n";
  if (sweep.runs().empty()) return heading;
  const std::size_t used = std::ranges::count(heading, '\n') + 2;
  const std::size_t room = std::max(options.lines, used) - used;
  return heading + "\n" +
         table_of_runs(sweep, options, options.shows_all ? room : std::min(room, kRunsShown),
                       ", which --all lists");
}

std::string as_progress(const SweepView& sweep, std::size_t lines) {
  const JobView& job = sweep.job();
  std::string text = describe_counts(sweep.counts());
  if (!job.started_at.empty()) text += "; " + time_between(job.started_at, "");
  if (!job.waits_for.empty()) text += "\nthe next waits for " + config::printable(job.waits_for);
  const std::size_t used = std::ranges::count(text, '\n') + 2;
  return text + "\n" + table_of_runs(sweep, {}, std::max(lines, used) - used, "");
}

std::string describe_end(const RunStatus& run, const SweepView& sweep) {
  std::string text =
      fmt::format("{} {}{}", title_of(run, sweep),
                  run.state == "stopped" || run.state == "lost" ? "was " : "", run.state);
  if (!run.ended_at.empty()) text += " after " + time_of_run(run);
  if (!run.cause.empty()) text += ": " + first_line(run.cause);
  return text;
}

std::string summarise(const SweepView& sweep) {
  const JobView& job = sweep.job();
  RunCounts counts = sweep.counts();
  Row lines{describe_job(job), describe_counts(counts)};
  const std::vector<Runs> groups = group_by_cause(sweep);
  std::size_t left_out = 0;
  for (std::size_t i = 0; i < groups.size(); ++i) {
    if (i < kCausesShown) {
      describe_group(groups[i], sweep, lines);
    } else {
      left_out += groups[i].size();
    }
  }
  const std::string id = config::printable(job.id);
  if (left_out > 0) {
    lines.push_back(fmt::format("{} failed in other ways; see `platoon ps {} --all`",
                                count_of(left_out, "more run"), id));
  }
  lines.push_back("logs: " + config::printable(job.folder));
  counts.erase("succeeded");
  if (!counts.empty()) {
    lines.push_back(fmt::format("to repeat the {} that did not succeed: platoon rerun {}",
                                count_of(count_runs(counts), "run"), id));
  }
  return join(lines, "\n  ");
}

}  // namespace platoon::launcher::watch
