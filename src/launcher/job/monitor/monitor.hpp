#pragma once

// Looks at one attempt's workers now and then. It records what they use and who waits for whom, for
// `platoon report`, and warns if they hang. It stops nothing.

#include <functional>
#include <set>

#include "launcher/hangs/hang_detector.hpp"
#include "launcher/job/logs/job_record.hpp"
#include "launcher/job/logs/sample_log.hpp"
#include "launcher/job/measurement.hpp"
#include "launcher/job/monitor/stack_query.hpp"

namespace platoon::launcher {

class Monitor {
 public:
  // The parts of the job that a monitor uses. They outlive it.
  struct Context {
    EventLoop& loop;
    Console& console;
    JobRecord& record;
    LogWriter& log_folder;
    const Roster& roster;
    Measurement& measurement;
    StackQuery& stacks;
    SampleWriter& samples;
    std::function<Clock::time_point()> last_progress;
    std::function<void(const std::string& diagnosis)> on_hang;
  };

  explicit Monitor(const Context& context);

  const std::optional<JobStacks>& latest_stacks() const { return latest_; }

 private:
  void schedule();
  void take_use(const Usage& usage);
  void take_stacks(StackReadings readings, Sample sample);
  void confirm(HangDetector::Verdict suspected);
  void warn(const JobStacks& job);
  void mention_long_wait(const JobStacks& job);
  bool is_silent() const;

  const Context& context_;
  const Clock::duration patience_;
  HangDetector detector_{patience_};
  const Clock::time_point began_ = Clock::now();
  Clock::time_point sampled_at_ = began_;
  Clock::time_point seen_moving_at_ = began_;
  std::string warned_of_;  // the hang that still lasts, as its samples describe it
  std::set<int> mentioned_ranks_;
  bool has_confirmed_wait_ = false;     // the long wait that still lasts
  std::map<int, std::int64_t> cpu_ms_;  // by rank, at the last sample
  Clock::duration cost_{};
  std::optional<JobStacks> latest_;
  Timer timer_;
  PendingRequest request_;
};

}  // namespace platoon::launcher
