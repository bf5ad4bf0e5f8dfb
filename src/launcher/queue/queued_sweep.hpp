#pragma once

// A sweep in the queue process. A run that waits is only its values; it gets a job process, and a
// folder within the sweep's, when it starts.

#include <map>

#include "launcher/queue/early_stop.hpp"
#include "launcher/queue/queue_entry.hpp"
#include "launcher/queue/run_process.hpp"

namespace platoon::launcher {

class QueuedSweep final : public QueueEntry {
 public:
  QueuedSweep(const Context& context, Launch launch, Handlers handlers);

 private:
  struct Running {
    RunStatus status;
    std::optional<RunProcess> process;
  };

  LogWriter::Task set_up() override;
  void start(Grant& grant) override;
  void stop(const Signalled& request) override;
  void signal_workers(const Signalled& signalled) override;
  void stop_run(int number) override;
  void give_up(const JobStatus::Failure& cause, ExitCode code) override;

  void end_run(Grant& grant, const RunProcess::End& end);
  void conclude_run(Grant& grant, const RunProcess::End& end,
                    const std::optional<JobStatus>& record);
  void check_early_stop(const RunStatus& last);
  void withdraw(const char* state, std::optional<int> number = std::nullopt);
  void finish_if_over();
  RunStatus blank_run(int number, const char* state) const;
  // Moves a run from the state `before` to the one that it has now.
  void note(const RunStatus& run, const std::string& before);
  std::map<std::string, int>& counts() { return status_.sweep.value().runs; }

  std::map<int, const config::Sweep::Run*> runs_;  // by number
  std::map<int, Running> running_;
  EarlyStop early_stop_;
  bool has_paused_ = false;
  std::optional<Signalled> stop_;
  // Why the runs that still waited were given up.
  std::optional<JobStatus::Failure> cause_;
  ExitCode code_ = kWorkerFailed;
  Timer pause_timer_{context_.loop};
  Timer save_timer_{context_.loop};
};

}  // namespace platoon::launcher
