// The tables and one-line descriptions of jobs that presentation.hpp declares.

#include <algorithm>
#include <ctime>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/messages.hpp"
#include "launcher/terminal/tty.hpp"
#include "launcher/watch/presentation.hpp"

namespace platoon::launcher::watch {
namespace {

using Row = std::vector<std::string>;
using Seconds = std::chrono::duration<double>;

constexpr std::size_t kEndedJobsShown = 10;
constexpr const char* kNone = "-";
constexpr const char* kYellow = "33";

std::string span(Seconds time) {
  const auto s = static_cast<std::int64_t>(std::max(0.0, time.count()));
  if (s < 60) return fmt::format("{}s", s);
  if (s < 3600) return fmt::format("{}m {}s", s / 60, s % 60);
  if (s < 86400) return fmt::format("{}h {}m", s / 3600, s / 60 % 60);
  return fmt::format("{}d {}h", s / 86400, s / 3600 % 24);
}

std::chrono::system_clock::time_point time_of(const std::string& recorded) {
  std::tm parts{.tm_mday = 1, .tm_year = 70};
  ::strptime(recorded.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  return std::chrono::system_clock::from_time_t(::timegm(&parts));
}

std::string since(const std::string& recorded) {
  return recorded.empty() ? "?" : span(std::chrono::system_clock::now() - time_of(recorded));
}

std::string duration_of(const JobView& job) {
  if (!job.is_over()) return since(job.started_at);
  return job.ended_at().empty() ? kNone : span(time_of(job.ended_at()) - time_of(job.started_at));
}

std::string size(std::uint64_t mib) {
  return mib < 1000 ? fmt::format("{}M", mib)
                    : fmt::format("{:.1f}G", static_cast<double>(mib) / 1024);
}

std::string gpu_cell(const link::GpuUse& gpu) {
  Row parts;
  if (gpu.busy_percent >= 0) parts.push_back(fmt::format("{}%", gpu.busy_percent));
  if (gpu.used_mib >= 0) parts.push_back(size(gpu.used_mib));
  return parts.empty() ? kNone : join(parts, " ");
}

Row row_of(const JobView& job) {
  Row hosts = job.host_names();
  if (hosts.size() > 3) hosts = {hosts[0], hosts[1], fmt::format("+{}", hosts.size() - 2)};
  return {job.id,
          job.name,
          job.is_elsewhere ? job.state + " on " + job.launcher_host : job.state,
          since(job.started_at) + " ago",
          duration_of(job),
          std::to_string(job.world_size()),
          join(hosts, ",")};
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
    return fmt::format("{}{} {} ago, after {}", job.state == "stopped" ? "was " : "", job.state,
                       since(job.ended_at()), duration_of(job));
  }
  return fmt::format("is {}{}{}; it started {} ago", job.state,
                     job.other_user.empty() ? "" : " as the user " + job.other_user,
                     job.is_elsewhere ? " on " + job.launcher_host + ", by its logs" : "",
                     since(job.started_at));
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
  return text + fmt::format("\nlogs: {}\n", config::printable(job.folder));
}

std::string count_left_out(std::size_t rows, const char* advice = "") {
  return rows == 0 ? "" : fmt::format("... and {} more{}\n", rows, advice);
}

// A line for each reason.
std::string list_stragglers(const JobView& job) {
  std::map<std::string, std::vector<int>> ranks_by_reason;
  for (const ProcessView& worker : job.processes) {
    if (worker.rank && !worker.straggles.empty()) {
      ranks_by_reason[worker.straggles].push_back(*worker.rank);
    }
  }
  std::string text;
  for (const auto& [reason, ranks] : ranks_by_reason) {
    text += fmt::format("* straggler: {}: {}\n", describe_ranks(ranks), reason);
  }
  return text;
}

}  // namespace

std::string title_of(const JobView& job) {
  return config::printable(fmt::format("{} ({})", job.name, job.id));
}

std::string describe_job(const JobView& job) {
  return title_of(job) + " " + config::printable(describe_state(job));
}

std::string as_table(const std::vector<JobView>& jobs, const TableOptions& options) {
  std::vector<Row> rows{{"ID", "NAME", "STATE", "STARTED", "TIME", "WORKERS", "HOSTS"}};
  std::vector<const JobView*> shown;
  shown.reserve(jobs.size());
  for (const JobView& job : jobs) shown.push_back(&job);
  std::ranges::stable_sort(shown, std::greater{}, [](const JobView* job) {
    return std::pair(!job->is_over(), job->alive_at);
  });
  const std::size_t unfinished = std::ranges::count(jobs, false, &JobView::is_over);
  const std::size_t room = std::max<std::size_t>(options.lines, 3) - 2;
  shown.resize(std::min({shown.size(), unfinished + kEndedJobsShown, room}));
  std::ranges::sort(shown);
  for (const JobView* job : shown) rows.push_back(row_of(*job));
  return config::align(rows) + count_left_out(jobs.size() - shown.size(), ", which --json lists");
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
