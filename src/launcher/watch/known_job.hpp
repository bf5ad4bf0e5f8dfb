#pragma once

// Follows the status of one job: from its job process if that runs on this
// host or has been reached on another, and otherwise from its log folder. A run of a sweep counts
// as a job, even before it starts.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/problem.hpp"
#include "launcher/watch/job_index.hpp"
#include "launcher/watch/job_view.hpp"
#include "launcher/watch/status_client.hpp"

namespace platoon::launcher::watch {

inline constexpr Clock::duration kGreetingTimeout = std::chrono::seconds(2);

class KnownJob {
 public:
  // Connects to the job process. `view` is empty until `await_greeting`.
  explicit KnownJob(const IndexEntry& entry);
  void await_greeting();
  void await_greeting(Clock::time_point deadline);

  // Connects to the status socket of the job with that id on the launcher's host. Returns none if
  // there is no such socket. Throws ProblemError if the host cannot be reached.
  using Dial = std::function<Fd(const std::string& job_id)>;
  // From now on, talks to a job of another host as to one that runs here.
  void reach_through(Dial dial);
  bool is_remote() const { return dial_ != nullptr; }
  // Why that has failed, at once or since. The job is then out of reach again.
  const std::optional<Problem>& unreachable() const { return unreachable_; }

  // The view's name is empty if neither the job process nor its record is left.
  const JobView& view() const { return view_; }
  // Whether its job process runs on this host or has been reached, as last heard.
  bool is_here() const { return !client_.has_ended(); }
  int socket() const { return is_here() ? client_.socket() : -1; }
  // Brings `view` up to date without waiting. Returns whether the job has asked for input.
  bool catch_up();
  // The same, after waiting for a message, for `longest` at most.
  void await_news(std::chrono::milliseconds longest);
  // A queue tells of no change but a job's start and end, unless it is asked. This does not wait.
  void ask_for_status() const { client_.send(link::Measure{}); }

  void ask_to_stop(bool skips_grace);
  // Only for a sweep that this command has queued.
  void pass_signal(const Signalled& signalled) const { client_.send(signalled); }
  bool takes_input() const { return understands(1) && view_.input_rank; }
  void give_input(const std::string& bytes) { client_.send(link::Input{bytes}); }
  // Blocks for `window`. Returns nothing if the job process gives no readings.
  std::optional<Readings> measure(std::chrono::milliseconds window);
  // The same, while the stacks are sampled for `waits`.
  std::optional<Readings> measure(std::chrono::milliseconds window, Waits& waits);
  bool reads_stacks() const { return understands(2); }
  // As in stacks.json. Empty if the job process gives none.
  std::string read_stacks(const AskStacks& question);
  // Returns the job process's next message, and updates `view` from it. Returns nothing if the
  // deadline passes or the job process has gone.
  std::optional<ToClient> listen(Clock::time_point deadline);

 private:
  bool understands(std::uint32_t version) const {
    return is_here() && !client_.is_garbled() && version <= version_ && version_ <= kVersion;
  }
  // Returns the next message of that type. A job process that sends none in time is unresponsive.
  template <class Answer>
  std::optional<Answer> await(Clock::duration timeout);
  StatusClient connect(const std::string& job_id);
  void reconnect();
  void read_record();
  bool read_run();
  void take(JobStatus status);
  bool has_expired_link();
  void take_folder(const std::string& folder);

  StatusClient client_;
  JobView view_;
  Dial dial_;
  std::optional<Problem> unreachable_;
  std::optional<AskStop> stop_;        // as last asked for
  std::optional<StatusClient> sweep_;  // which gets a run's AskStopRun only while this is open
  int hang_ups_ = 0;                   // since the last status
  bool was_here_ = false;
  std::uint32_t version_ = 0;   // of the job process's protocol
  std::optional<Waits> waits_;  // as last sent
};

}  // namespace platoon::launcher::watch
