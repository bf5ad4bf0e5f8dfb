// The tables and one-line descriptions of jobs that presentation.hpp and cells.hpp declare.

#include <algorithm>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/messages.hpp"
#include "launcher/terminal/tty.hpp"
#include "launcher/watch/cells.hpp"
#include "launcher/watch/utc_time.hpp"

namespace platoon::launcher::watch {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr std::size_t kEndedJobsShown = 10;
constexpr int kWidestListedCommand = 100;
constexpr std::size_t kCommitDigits = 12;
constexpr const char* kYellow = "33";

std::chrono::system_clock::time_point time_of(const std::string& recorded) {
  return std::chrono::system_clock::time_point(std::chrono::floor<std::chrono::seconds>(
      parse_utc(recorded).value_or(std::chrono::seconds())));
}

std::string since(const std::string& recorded) {
  return recorded.empty() ? "?" : span(std::chrono::system_clock::now() - time_of(recorded));
}

std::string duration_of(const JobView& job) {
  if (job.started_at.empty() || (job.is_over() && job.ended_at().empty())) return kNone;
  return time_between(job.started_at, job.ended_at());
}

std::string gpu_cell(const link::GpuUse& gpu) {
  Row parts;
  if (gpu.busy_percent >= 0) parts.push_back(fmt::format("{}%", gpu.busy_percent));
  if (gpu.used_mib >= 0) parts.push_back(size(gpu.used_mib));
  return parts.empty() ? kNone : join(parts, " ");
}

std::string command_of(const JobView& job) {
  Row words = job.command();
  for (std::string& word : words) {
    // A sweep's {NAME} needs no quotes, and reads better without.
    std::string bare = word;
    std::erase_if(bare, [&job](char c) { return job.sweep && (c == '{' || c == '}'); });
    if (config::shell_word(bare) != bare) word = config::shell_word(word);
  }
  return words.empty() ? kNone : config::printable(join(words, " "));
}

std::string state_cell(const JobView& job) {
  std::string text = job.is_elsewhere ? job.state + " on " + job.launcher_host : job.state;
  // After "failed", a count of the runs that have succeeded would mislead.
  if (!job.sweep || (job.is_over() && job.state != "succeeded")) return text;
  const RunCounts& counts = job.sweep->runs;
  return fmt::format("{} {}/{}", text, counts.contains("succeeded") ? counts.at("succeeded") : 0,
                     count_runs(counts));
}

Row row_of(const JobView& job) {
  const bool has_no_place = job.hosts.empty() && !job.launcher_pid;
  return {job.id,
          job.name,
          state_cell(job),
          job.started_at.empty() ? kNone : since(job.started_at) + " ago",
          duration_of(job),
          has_no_place ? kNone : std::to_string(job.world_size()),
          job.hosts.empty() ? kNone : list_hosts(job.host_names()),
          cut_to(command_of(job), kWidestListedCommand)};
}

// What is too long for a job's row, and goes on a line below it.
std::string note_on(const JobView& job) {
  Row parts;
  if (job.sweep && job.state != "succeeded") parts.push_back(describe_counts(job.sweep->runs));
  if (!job.waits_for.empty() && !job.is_over() && !job.run)
    parts.push_back("waits for " + config::printable(job.waits_for));
  return parts.empty() ? "" : "  " + join(parts, "; ") + "\n";
}

Row row_of(const ProcessView& worker) {
  Row row{worker.rank ? std::to_string(*worker.rank) : "controller",
          worker.host,
          worker.device,
          worker.state,
          kNone,
          kNone,
          kNone,
          kNone,
          kNone};
  if (worker.exit.code) row[3] += fmt::format(" {}", *worker.exit.code);
  if (!worker.exit.signal.empty()) row[3] = worker.exit.signal;
  if (worker.silence) row[7] = span(*worker.silence) + " ago";
  if (!worker.reading) return row;
  const auto& [use, gpu] = *worker.reading;
  row[4] = fmt::format("{}%", use.cpu_percent);
  row[5] = size(use.resident_bytes >> 20);
  row[6] = gpu_cell(gpu);
  if (!use.operation.empty()) row[8] = fmt::format("{} {}%", use.operation, use.operation_percent);
  return row;
}

std::string describe_state(const JobView& job) {
  if (job.state == "lost")
    return "is lost: its launcher is gone and left no outcome, as when it is killed";
  if (job.is_over()) {
    const auto age = std::chrono::system_clock::now() - time_of(job.ended_at());
    const bool is_news = job.ended_at().empty() || std::chrono::abs(age) < std::chrono::seconds(2);
    const bool is_own_doing = job.state == "failed" || job.state == "succeeded";
    return fmt::format("{}{} {}{}", is_own_doing ? "" : "was ", job.state,
                       is_news ? "" : span(age) + " ago, ",
                       job.started_at.empty() ? "before it started" : "after " + duration_of(job));
  }
  return fmt::format("is {}{}{}; it {} {} ago{}", job.state,
                     job.other_user.empty() ? "" : " as the user " + job.other_user,
                     job.is_elsewhere ? " on " + job.launcher_host + ", by its logs"
                     : job.is_reached ? " on " + job.launcher_host
                                      : "",
                     job.started_at.empty() ? "was submitted" : "started",
                     since(job.started_at.empty() ? job.queued_at : job.started_at),
                     job.waits_for.empty() ? "" : ", and waits for " + job.waits_for);
}

// Empty if nothing is known of it.
std::string describe_code(const JobStatus::Code& code) {
  Row parts;
  if (!code.commit.empty()) parts.push_back("commit " + code.commit.substr(0, kCommitDigits));
  if (code.is_dirty.value_or(false)) parts.emplace_back("with uncommitted changes");
  if (!code.folder.empty()) parts.push_back("copied to " + code.folder);
  return config::printable(join(parts, ", "));
}

// A line for each reason.
std::string list_stragglers(const JobView& job) {
  std::map<std::string, std::vector<int>> ranks_by_reason;
  for (const ProcessView& worker : job.processes) {
    if (!worker.rank || worker.straggles.empty()) continue;
    const std::string& place = worker.profile.place;
    const std::string where = place.empty() ? "" : "; it is mostly in " + config::printable(place);
    ranks_by_reason[worker.straggles + where].push_back(*worker.rank);
  }
  std::string text;
  for (const auto& [reason, ranks] : ranks_by_reason) {
    text += fmt::format("* straggler: {}: {}\n", describe_ranks(ranks), reason);
  }
  return text;
}

}  // namespace

std::string span(Seconds time) {
  return describe_duration(std::chrono::floor<std::chrono::seconds>(time));
}

std::string size(std::uint64_t mib) {
  return mib < 1000 ? fmt::format("{}M", mib)
                    : fmt::format("{:.1f}G", static_cast<double>(mib) / 1024);
}

std::string time_between(const std::string& start, const std::string& end) {
  return end.empty() ? since(start) : span(time_of(end) - time_of(start));
}

std::string list_hosts(Row hosts) {
  if (hosts.size() > 3) hosts = {hosts[0], hosts[1], fmt::format("+{}", hosts.size() - 2)};
  return join(hosts, ",");
}

std::string heading_of(const JobView& job) {
  std::string text = describe_job(job);
  if (job.attempt > 0) text += fmt::format(", with {}", count_of(job.attempt, "restart"));
  if (const JobStatus::Failure cause = job.cause(); !cause.message.empty()) {
    text += job.state == "failed" ? "\ncause: " : "\nlast failure: ";
    text += config::printable(split(cause.message, '\n').front());
    if (!cause.last_lines.empty()) text += "\n  | " + config::printable(cause.last_lines.back());
  }
  if (job.exit().signal == "SIGHUP") {
    text += "\ncause: its terminal closed, or its command was killed; --detach outlasts both";
  }
  if (!job.run || !job.started_at.empty()) text += "\nlogs: " + config::printable(job.folder);
  text += "\ncommand: " + command_of(job);
  if (job.part) {
    text += fmt::format("\npart: node {} of {}; each other host has a job of its own",
                        job.part->node_rank, job.part->nodes);
  }
  if (const std::string code = describe_code(job.code); !code.empty()) text += "\ncode: " + code;
  return text + "\n";
}

Row lines_of(const std::vector<Row>& rows, const TableOptions& options) {
  Row lines = split(config::align(rows), '\n');
  lines.pop_back();
  for (std::string& line : lines) line = cut_to(line, options.width);
  return lines;
}

std::string count_left_out(std::size_t rows, const char* advice) {
  return rows == 0 ? "" : fmt::format("... and {} more{}\n", rows, advice);
}

std::string title_of(const JobView& job) {
  return config::printable(fmt::format("{} ({})", job.name, job.id));
}

std::string describe_job(const JobView& job) {
  return title_of(job) + " " + config::printable(describe_state(job));
}

std::string as_table(const std::vector<JobView>& jobs, const TableOptions& options) {
  std::vector<const JobView*> shown;
  shown.reserve(jobs.size());
  for (const JobView& job : jobs) shown.push_back(&job);
  // A screen that is too short keeps the jobs that run, and then those that are next.
  std::ranges::sort(shown, std::greater{}, [&jobs](const JobView* job) {
    const bool is_queued = job->state == "queued";
    return std::tuple(!job->is_over(), !is_queued, is_queued ? std::nullopt : job->alive_at,
                      job->run ? jobs.data() - job : job - jobs.data());
  });
  const std::size_t unfinished = std::ranges::count(jobs, false, &JobView::is_over);
  if (!options.shows_all) shown.resize(std::min(shown.size(), unfinished + kEndedJobsShown));
  std::size_t used = 2;
  const auto overflow = std::ranges::find_if(shown, [&](const JobView* job) {
    used += note_on(*job).empty() ? 1 : 2;
    return used > std::max<std::size_t>(options.lines, 4);
  });
  const bool is_screen_full = overflow != shown.end();
  shown.erase(overflow, shown.end());
  std::ranges::sort(shown);

  std::vector<Row> rows{{"ID", "NAME", "STATE", "STARTED", "TIME", "WORKERS", "HOSTS", "COMMAND"}};
  for (const JobView* job : shown) rows.push_back(row_of(*job));
  const Row lines = lines_of(rows, options);
  std::string text = lines.front() + "\n";
  for (std::size_t i = 0; i < shown.size(); ++i) text += lines[i + 1] + "\n" + note_on(*shown[i]);
  return text +
         count_left_out(jobs.size() - shown.size(), is_screen_full ? "" : ", which --all lists");
}

std::string as_table(const JobView& job, const TableOptions& options) {
  std::string heading = heading_of(job);
  if (job.processes.empty()) return heading;
  const std::string stragglers = list_stragglers(job);
  const std::size_t used = std::ranges::count(heading + stragglers, '\n') + 2;
  const std::size_t room = std::max(options.lines, used + 2) - used;

  std::vector<const ProcessView*> shown;
  shown.reserve(job.processes.size());
  for (const ProcessView& worker : job.processes) shown.push_back(&worker);
  if (shown.size() > room) {
    std::stable_partition(shown.begin(), shown.end(),
                          [](const auto* one) { return !one->straggles.empty(); });
    shown.resize(room - 1);
    std::ranges::sort(shown);
  }

  std::vector<Row> rows{
      {"RANK", "HOST", "DEVICE", "STATE", "CPU", "MEMORY", "GPU", "OUTPUT", "WAITS IN"}};
  for (const ProcessView* worker : shown) {
    rows.push_back(row_of(*worker));
    if (!worker->straggles.empty()) rows.back().front() += '*';
  }
  Row lines = split(config::align(rows), '\n');
  for (std::size_t i = 0; i < shown.size() && options.has_colour; ++i) {
    if (!shown[i]->straggles.empty()) lines[i + 1] = coloured(lines[i + 1], kYellow);
  }
  lines.back() = count_left_out(job.processes.size() - shown.size());
  return heading + "\n" + join(lines, "\n") + stragglers;
}

}  // namespace platoon::launcher::watch
