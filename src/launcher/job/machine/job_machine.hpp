#pragma once

// Decides what becomes of a job: which hosts an attempt takes, when it stops, what caused its
// failure, and whether another follows. It takes events and returns actions. It does no I/O and
// reads no clock, so tests can play whole jobs against it.

#include <functional>
#include <optional>
#include <vector>

#include "launcher/job/machine/failure_streaks.hpp"
#include "launcher/job/machine/host_pool.hpp"
#include "launcher/job/machine/job_events.hpp"
#include "launcher/job/machine/root_cause.hpp"

namespace platoon::launcher {

// The machine needs a Tick with every heartbeat. While a host answers, it may take any time to
// clear its processes, since a slow reader may be holding up their output.
class JobMachine {
 public:
  struct Policy {
    HostPool::Sizes sizes;
    Clock::duration host_timeout{};
    Clock::duration heartbeat{};
    Clock::duration stall_timeout{};  // 0: none
    int max_restarts = 0;
    bool fetches_results = false;
  };
  // What the machine looks up, since an event for each change would come with every message.
  struct Observations {
    std::function<Clock::time_point(HostId)> last_heard;
    std::function<std::optional<Symptom>(ProcessId)> symptom_of;  // in the latest attempt
    // Whether a process's output ends with a collective's timeout. Optional.
    std::function<bool()> has_timeout;
  };

  // Every host is taken to be connecting.
  JobMachine(const Policy& policy, Observations observations);

  std::vector<Action> handle(const Event& event, Clock::time_point now);

  const Outcome& outcome() const { return outcome_; }
  // Adds what the stacks have shown to the stall or the timeout that has ended the latest attempt.
  void explain_cause(const std::string& diagnosis, std::optional<ProcessId> awaited);
  const std::vector<HostId>& members() const { return hosts_.members(); }
  const std::optional<Failure>& problem_of(HostId host) const { return hosts_[host].problem; }
  // Why a suspect host is so.
  Problem doubt_about(HostId host) const;
  bool is_running() const { return phase_ == Phase::running; }
  bool has_processes_on(HostId host) const { return hosts_[host].state == State::running; }
  bool is_fetching() const { return phase_ == Phase::fetching; }
  bool is_restarting() const;
  Clock::time_point last_progress() const { return last_progress_; }
  bool is_stopping() const { return phase_ > Phase::running; }
  // The least time between the end of the latest attempt and the start of the next.
  Clock::duration backoff() const;

 private:
  // A restart leads from fetching back to gathering, in which each host is checked.
  enum class Phase {
    gathering,
    arranging,
    running,
    diagnosing,
    stopping,
    examining,
    fetching,
    closing,
    finished
  };
  using State = HostPool::State;

  void on(const event::HostGreeted& greeted);
  void on(const event::HostReady& ready);
  void on(const event::HostChecked& checked);
  void on(const event::HostCleared& cleared);
  void on(const event::LinkEnded& ended);
  void on(const event::Arranged&);
  void on(const event::ProcessEnded& ended);
  void on(const event::RankFailed& failed);
  void on(const event::LinkResumed& resumed);
  void on(const event::Progressed&) { last_progress_ = now_; }
  void on(const event::Failed& failed);
  void on(const event::Interrupted& interrupted);
  void on(const event::Paused& paused);
  void on(const event::Diagnosed&) { diagnose_until_ = {}; }
  void on(const event::GpusExamined&) { examine_until_ = {}; }
  void on(const event::ResultsFetched&) { awaits_results_ = false; }
  void on(const event::Tick&);

  void advance();
  void gather();
  void leave_running();
  void stop_attempt();
  void examine_gpus();
  void fetch_results();
  void end_attempt();
  void await_hosts(Clock::duration timeout);
  void close_job();

  void check_host(HostId host);
  void note_streak();
  void tell_of_suspects();

  void check_progress();
  void forget_deaths_by(int signal);
  void note_failure(ObservedFailure observed);
  void note_problem(Failure failure, Clock::time_point at);
  void lose_host(HostId host, const Problem& problem);
  void close_link(HostId host);
  void warn_of_absence(HostId host);
  bool calls_for_restart() const;
  ExitCode exit_code() const;

  Policy policy_;
  Observations observations_;
  Clock::time_point now_;
  Phase phase_ = Phase::gathering;
  HostPool hosts_;
  FailureStreaks streaks_;
  Outcome outcome_;
  std::vector<Action> actions_;
  bool cannot_go_on_ = false;
  int quick_failures_ = 0;  // in a row
  Clock::time_point start_not_before_;
  Clock::duration pause_{};  // the launcher's latest pause that was long enough to lose agents
  Clock::time_point pause_ended_;

  // The members below belong to the latest attempt.
  std::vector<ObservedFailure> observed_failures_;
  int running_processes_ = 0;
  Clock::time_point started_at_;
  Clock::time_point last_progress_;
  Clock::duration length_{};  // until its stop
  Clock::time_point diagnose_until_;
  Clock::time_point examine_until_;
  bool awaits_results_ = false;
  bool has_timed_out_ = false;
};

}  // namespace platoon::launcher
