// The data of a report on one job.

#include <algorithm>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/messages.hpp"
#include "launcher/hangs/merged_stacks.hpp"
#include "launcher/installation.hpp"
#include "launcher/report/report_data.hpp"
#include "launcher/report/timeline.hpp"
#include "launcher/watch/samples.hpp"

namespace platoon::launcher::report {
namespace {

using config::Json;
using config::or_null;
using config::text_or_null;

constexpr int kReportVersion = 1;
// These keep the page small however often the job has hung.
constexpr std::size_t kStacksBytes = 64 << 10;
constexpr std::size_t kAllStacksBytes = 512 << 10;
constexpr std::size_t kMostMarks = 1000;

Json failure_data(const JobStatus::Failure& failure) {
  return {{"kind", text_or_null(failure.kind)}, {"message", failure.message},
          {"last_lines", failure.last_lines},   {"hints", failure.hints},
          {"others", failure.others},           {"log", text_or_null(failure.log)}};
}

Json failure_of(const watch::JobView& job, const Timeline::Period& period) {
  if (period.state != "failed") return {};
  const auto recorded =
      std::ranges::find(job.failed_attempts, period.attempt, &JobStatus::FailedAttempt::attempt);
  const bool has_details =
      !period.is_superseded && recorded != job.failed_attempts.end() && !recorded->failures.empty();
  JobStatus::Failure failure = has_details ? recorded->failures.front() : JobStatus::Failure{};
  if (!period.cause.empty()) failure.message = period.cause;
  return failure_data(failure);
}

// Takes what it returns off `budget`.
Json stacks_of(const watch::JobView& job, int attempt, std::size_t& budget) {
  const std::string name = attempt_folder(attempt) + kStacksTextFile;
  std::string text = read_record_file(job.folder, name);
  const std::size_t room = std::min(budget, kStacksBytes);
  budget -= std::min(room, text.size());
  if (text.size() > room) {
    text.resize(text.rfind('\n', room) + 1);
    text += fmt::format("... see {} for the rest\n", name);
  }
  return text_or_null(text);
}

Json attempts_of(const watch::JobView& job, const Timeline& timeline) {
  std::vector<Json> attempts;
  std::size_t budget = kAllStacksBytes;
  // The latest stacks are the last to be left out.
  for (auto one = timeline.attempts.rbegin(); one != timeline.attempts.rend(); ++one) {
    attempts.push_back(
        {{"attempt", one->attempt},
         {"state", one->state},
         {"start_ms", one->start_ms},
         {"end_ms", one->end_ms},
         {"hosts", one->hosts},
         {"failure", failure_of(job, *one)},
         {"stacks", one->is_superseded ? Json() : stacks_of(job, one->attempt, budget)}});
  }
  std::ranges::reverse(attempts);
  return attempts;
}

Json marks_of(const Timeline& timeline) {
  Json marks = Json::array();
  const std::size_t count = timeline.marks.size();
  for (std::size_t at = count - std::min(count, kMostMarks); at < count; ++at) {
    const Timeline::Mark& mark = timeline.marks[at];
    marks.push_back({{"time_ms", mark.time_ms}, {"event", mark.event}, {"message", mark.message}});
  }
  return marks;
}

Json ranks_of(const watch::JobView& job) {
  Json ranks = Json::array();
  for (const JobStatus::Host& host : job.hosts) {
    for (const JobStatus::Process& worker : host.workers) {
      const JobStatus::Gpu gpu = worker.gpu.value_or(JobStatus::Gpu{});
      ranks.push_back({{"rank", worker.rank.value_or(0)},
                       {"host", host.name},
                       {"device", worker.device},
                       {"gpu", text_or_null(gpu.name)},
                       {"gpu_memory_mib", or_null(gpu.memory_mib)}});
    }
  }
  return ranks;
}

// Those failures of the job that are no attempt's, such as a host that kept it from starting.
Json obstacles_of(const watch::JobView& job) {
  Json obstacles = Json::array();
  if (!job.outcome) return obstacles;
  std::vector<JobStatus::Failure> told;
  if (!job.failed_attempts.empty()) told = job.failed_attempts.back().failures;
  for (const JobStatus::Failure& failure : job.outcome->failures) {
    if (std::ranges::count(told, failure.message, &JobStatus::Failure::message) == 0)
      obstacles.push_back(failure_data(failure));
  }
  return obstacles;
}

}  // namespace

Json common_data(const watch::JobView& job, std::int64_t now_ms) {
  std::vector<std::string> words = job.command();
  for (std::string& word : words) word = config::shell_word(word);
  return {{"format_version", kReportVersion},
          {"platoon_version", version()},
          {"made_ms", now_ms},
          {"kind", job.sweep ? "sweep" : "job"},
          {"id", job.id},
          {"name", job.name},
          {"state", job.state},
          {"command", join(words, " ")},
          {"logs", job.folder},
          {"commit", text_or_null(job.code.commit)},
          {"dirty", or_null(job.code.is_dirty)}};
}

Json job_data(const watch::JobView& job, std::int64_t now_ms) {
  std::vector<Sample> samples = samples_recorded_in(job.folder);
  merge_samples(samples, sample_limit(samples));
  const Timeline timeline = timeline_of(job, samples.empty() ? 0 : samples.back().end_ms, now_ms);
  Json data = common_data(job, now_ms);
  data["start_ms"] = timeline.start_ms;
  data["end_ms"] = timeline.end_ms;
  data["lost"] = {{"restarting_ms", timeline.restarting_ms()},
                  {"failed_attempts_ms", timeline.failed_ms()}};
  data["attempts"] = attempts_of(job, timeline);
  data["obstacles"] = obstacles_of(job);
  data["marks"] = marks_of(timeline);
  data["ranks"] = ranks_of(job);
  Json& rows = data["samples"] = Json::array();
  for (const Sample& sample : samples) rows.push_back(Json::parse(to_json_line(sample)));
  return data;
}

}  // namespace platoon::launcher::report
