// The data of a report on a sweep. Of each run's samples it keeps only a summary, so that the page
// stays small with thousands of runs.

#include <algorithm>
#include <cmath>

#include "launcher/report/report_data.hpp"
#include "launcher/report/timeline.hpp"
#include "launcher/watch/samples.hpp"

namespace platoon::launcher::report {
namespace {

// The mean over time and ranks, or the peak. Null if no sample has the metric.
config::Json summary_of(const std::vector<Sample>& samples, const SampleMetric& metric) {
  double sum = 0;
  double weight = 0;
  int peak = 0;
  for (const Sample& sample : samples) {
    for (const Sample::Rank& rank : sample.ranks) {
      const int value = rank.*metric.member;
      if (value < 0) continue;
      sum += value * static_cast<double>(sample.length_ms);
      weight += static_cast<double>(sample.length_ms);
      peak = std::max(peak, value);
    }
  }
  if (weight == 0) return {};
  return metric.keeps_peak ? peak : std::lround(sum / weight);
}

config::Json devices_of(const watch::JobView& run) {
  config::Json devices = config::Json::array();
  for (const JobStatus::Host& host : run.hosts) {
    for (const JobStatus::Process& worker : host.workers) {
      devices.push_back(
          {{"host", host.name}, {"device", worker.device}, {"is_gpu", worker.gpu.has_value()}});
    }
  }
  return devices;
}

config::Json run_data(const watch::SweepView& sweep, const RunStatus& line, std::int64_t now_ms) {
  config::Json data{{"number", line.number},
                    {"name", line.name},
                    {"values", line.values},
                    {"state", line.state},
                    {"cause", config::text_or_null(line.cause)},
                    {"last_line", config::text_or_null(line.last_line)}};
  if (line.started_at.empty()) return data;
  const watch::JobView run = watch::view_of_run(sweep.job(), line);
  const std::vector<Sample> samples = samples_recorded_in(run.folder);
  const Timeline timeline = timeline_of(run, samples.empty() ? 0 : samples.back().end_ms, now_ms);
  data["start_ms"] = timeline.start_ms;
  data["end_ms"] = timeline.end_ms;
  data["restarts"] = run.attempt;
  data["lost"] = {{"restarting_ms", timeline.restarting_ms()},
                  {"failed_attempts_ms", timeline.failed_ms()}};
  data["devices"] = devices_of(run);
  for (const SampleMetric& metric : kSampleMetrics) data[metric.name] = summary_of(samples, metric);
  return data;
}

}  // namespace

config::Json sweep_data(const watch::SweepView& sweep, std::int64_t now_ms) {
  const watch::JobView& job = sweep.job();
  config::Json runs = config::Json::array();
  std::int64_t start = milliseconds_of(job.launched_at()).value_or(now_ms);
  std::int64_t end = milliseconds_of(job.ended_at()).value_or(job.is_over() ? start : now_ms);
  for (const auto& [number, line] : sweep.runs()) {
    runs.push_back(run_data(sweep, line, now_ms));
    start = std::min(start, runs.back().value("start_ms", start));
    end = std::max(end, runs.back().value("end_ms", end));
  }
  config::Json data = common_data(job, now_ms);
  data["start_ms"] = start;
  data["end_ms"] = end;
  data["cause"] = config::text_or_null(job.cause().message);
  data["names"] = job.sweep.value_or(JobStatus::Sweep{}).names;
  data["runs"] = std::move(runs);
  return data;
}

}  // namespace platoon::launcher::report
