#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "launcher/job/machine/blame.hpp"
#include "launcher/job/machine/host_pool.hpp"
#include "launcher/job/machine/job_events.hpp"

namespace platoon::launcher {

// Decides what becomes of a job. It does no I/O and reads no clock. Given regular ticks, it
// gives up on a silent host. One that answers is waited for: its output may be held up by a reader.
class JobMachine {
 public:
  struct Policy {
    HostPool::Sizes sizes;
    Clock::duration host_timeout{};
    Clock::duration heartbeat{};
    Clock::duration stall_timeout{};  // 0: none
    int max_restarts = 0;
  };
  // What a process of the latest attempt has printed.
  using Witness = std::function<std::optional<Symptom>(int rank)>;

  // Every host is taken to be connecting.
  JobMachine(const Policy& policy, Witness witness, Clock::time_point now);

  std::vector<Action> handle(const Event& event, Clock::time_point now);

  const Outcome& outcome() const { return outcome_; }
  const std::vector<int>& members() const { return hosts_.members(); }
  Failure problem_of(int host) const { return hosts_[host].problem.value_or(Failure{}); }
  bool is_running() const { return phase_ == Phase::running; }
  bool is_restarting() const;
  bool is_stopping() const { return phase_ > Phase::running; }
  // The least time between the end of the latest attempt and the start of the next.
  Clock::duration backoff() const;

 private:
  // A restart leads from stopping back to gathering.
  enum class Phase { gathering, arranging, running, stopping, closing, finished };
  using State = HostPool::State;

  void on(const event::HostHeard& heard);
  void on(const event::HostGreeted& greeted);
  void on(const event::HostReady& ready);
  void on(const event::HostCleared& cleared);
  void on(const event::LinkEnded& ended);
  void on(const event::Arranged&);
  void on(const event::ProcessEnded& ended);
  void on(const event::RankFailed& failed);
  void on(const event::Progressed&) { last_progress_ = now_; }
  void on(const event::Failed& failed);
  void on(const event::Interrupted& interrupted);
  void on(const event::Paused& paused);
  void on(const event::Tick&);

  void advance();
  void gather();
  void stop_attempt();
  void end_attempt();
  void close_job();

  void check_silence(int index);
  void check_progress();
  void suspect(Suspect suspect);
  void note_problem(Failure failure, Clock::time_point at);
  void lose_host(int host, std::string reason);
  void close_link(int host);
  void warn_of_absence(int host);
  bool calls_for_restart() const;
  ExitCode exit_code() const;

  Policy policy_;
  Witness witness_;
  Clock::time_point now_;
  Phase phase_ = Phase::gathering;
  HostPool hosts_;
  Outcome outcome_;
  std::vector<Action> actions_;
  bool cannot_go_on_ = false;
  int quick_failures_ = 0;  // in a row
  Clock::time_point start_not_before_;
  Clock::duration pause_{};  // the latest that agents may not have survived
  Clock::time_point pause_ended_;

  // Of the latest attempt.
  std::vector<Suspect> suspects_;
  int running_processes_ = 0;
  Clock::time_point started_at_;
  Clock::time_point last_progress_;
};

}  // namespace platoon::launcher
