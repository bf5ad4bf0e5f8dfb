#include "launcher/report/timeline.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "config/json.hpp"
#include "launcher/watch/utc_time.hpp"

namespace platoon::launcher::report {
namespace {

class TimelineBuilder {
 public:
  // Throws Json::exception if the event lacks a field.
  void take(const config::Json& event) {
    const std::optional<std::int64_t> time = milliseconds_of(event.at("time"));
    if (!time) return;
    const std::string name = event.at("event");
    if (name == "job_started") {
      begin_process(*time);
    } else if (name == "worker_started") {
      std::vector<std::string>& hosts = period_of(event.at("attempt"), *time).hosts;
      const std::string host = event.at("host");
      if (std::ranges::count(hosts, host) == 0) hosts.push_back(host);
    } else if (name == "failure") {
      fail(period_of(event.at("attempt"), *time), *time, event.at("message"));
    } else if (name == "hang" || name == "long_wait" || name == "host_left_out" ||
               name == "host_unfit" || name == "host_suspect") {
      const std::string host = event.value("host", "");
      const std::string message = event.at("message");
      const bool names_host = host.empty() || message.find(host) != std::string::npos;
      timeline_.marks.push_back({*time, name, names_host ? message : host + ": " + message});
    } else if (name == "link_resumed") {
      timeline_.marks.push_back({*time, name, event.at("host")});
    } else if (name == "signal_received") {
      timeline_.marks.push_back({*time, name, event.at("signal")});
    }
    last_event_ms_ = std::max(last_event_ms_, *time);
  }

  Timeline finish(const watch::JobView& job, std::int64_t last_sample_ms, std::int64_t now_ms) {
    const std::optional<std::int64_t> started = milliseconds_of(job.started_at);
    const std::int64_t last_sign = std::max({last_event_ms_, last_sample_ms, started.value_or(0)});
    const std::int64_t end = milliseconds_of(job.ended_at())
                                 .value_or(job.is_over() && last_sign > 0 ? last_sign : now_ms);
    if (timeline_.start_ms == 0) timeline_.start_ms = started.value_or(end);
    timeline_.end_ms = std::max({end, timeline_.start_ms, job.is_over() ? 0 : last_sign});
    add_recorded_attempts(job);
    if (!timeline_.attempts.empty() && timeline_.attempts.back().state.empty()) {
      // What has failed the job has not failed this attempt, or `fail` would have been called.
      timeline_.attempts.back().state = job.state;
    }
    std::int64_t next_start = timeline_.end_ms;
    for (auto one = timeline_.attempts.rbegin(); one != timeline_.attempts.rend(); ++one) {
      // An attempt that was followed by another has failed, even if no record says how.
      if (one->state.empty()) one->state = "failed";
      one->end_ms = std::max(one->start_ms, one->end_ms != 0 ? one->end_ms : next_start);
      next_start = one->start_ms;
    }
    return std::move(timeline_);
  }

 private:
  void begin_process(std::int64_t time) {
    if (timeline_.start_ms == 0) timeline_.start_ms = time;
    for (Timeline::Period& period : timeline_.attempts) {
      period.is_superseded = true;
      if (!period.state.empty()) continue;
      period.state = "requeued";
      period.end_ms = last_event_ms_;
    }
  }

  // Those of the job's present process are in the order of their numbers.
  Timeline::Period& period_of(int attempt, std::int64_t start_if_new) {
    std::vector<Timeline::Period>& all = timeline_.attempts;
    const auto place = std::ranges::partition_point(all, [attempt](const Timeline::Period& one) {
      return one.is_superseded || one.attempt < attempt;
    });
    if (place != all.end() && place->attempt == attempt) return *place;
    return *all.insert(place, {.attempt = attempt, .start_ms = start_if_new});
  }

  static void fail(Timeline::Period& period, std::int64_t time, const std::string& cause) {
    period.end_ms = time;
    period.state = "failed";
    period.cause = cause;
  }

  // For a job whose events.jsonl has been removed or cut. An attempt then begins where the one
  // before it ended.
  void add_recorded_attempts(const watch::JobView& job) {
    std::int64_t start = milliseconds_of(job.started_at).value_or(timeline_.start_ms);
    timeline_.start_ms = std::min(timeline_.start_ms, start);
    for (const JobStatus::FailedAttempt& failed : job.failed_attempts) {
      const std::optional<std::int64_t> end = milliseconds_of(failed.ended_at);
      if (!end || failed.failures.empty()) continue;
      Timeline::Period& period = period_of(failed.attempt, start);
      if (period.state.empty()) fail(period, *end, failed.failures.front().message);
      if (period.hosts.empty()) period.hosts = failed.hosts;
      period.has_reached_time_limit = failed.failures.front().kind == "time_limit";
      start = *end;
    }
    const auto has_started = [](const JobStatus::Host& host) {
      return !host.workers.empty() && host.workers.front().pid;
    };
    if (std::ranges::any_of(job.hosts, has_started))
      period_of(job.attempt, start).hosts = job.host_names();
  }

  Timeline timeline_;
  std::int64_t last_event_ms_ = 0;
};

}  // namespace

std::optional<std::int64_t> milliseconds_of(const std::string& recorded) {
  const std::optional<std::chrono::microseconds> time = parse_utc(recorded);
  if (!time) return std::nullopt;
  return std::chrono::floor<std::chrono::milliseconds>(*time).count();
}

std::int64_t Timeline::restarting_ms() const {
  std::int64_t sum = 0;
  for (std::size_t at = 0; at < attempts.size(); ++at) {
    const std::int64_t next = at + 1 < attempts.size() ? attempts[at + 1].start_ms : end_ms;
    if (attempts[at].is_loss()) sum += std::max<std::int64_t>(0, next - attempts[at].end_ms);
  }
  return sum;
}

std::int64_t Timeline::failed_ms() const {
  std::int64_t sum = 0;
  for (const Period& period : attempts) {
    if (period.is_loss()) sum += period.end_ms - period.start_ms;
  }
  return sum;
}

Timeline timeline_of(const watch::JobView& job, std::int64_t last_sample_ms, std::int64_t now_ms) {
  TimelineBuilder builder;
  for (const std::string& line : nonblank_lines(read_record_file(job.folder, kEventsFile))) {
    try {
      builder.take(config::Json::parse(line));
    } catch (const config::Json::exception&) {
      // A full disk can cut a line short, and the other lines still count.
    }
  }
  return builder.finish(job, last_sample_ms, now_ms);
}

}  // namespace platoon::launcher::report
