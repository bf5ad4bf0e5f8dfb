#pragma once

// The events that a JobMachine takes, and the actions that it returns.

#include <variant>

#include "base/event_loop.hpp"
#include "launcher/job/outcome.hpp"

namespace platoon::launcher {

namespace event {
struct HostGreeted {  // its agent runs
  HostId host;
};
struct HostReady {
  HostId host;
  int processes;
  bool has_checks = false;  // to pass before each attempt
};
struct HostChecked {
  HostId host;
  std::optional<Problem> finding;  // an error makes the host unfit, and a warning suspect
};
struct HostCleared {  // none of the attempt's processes is left there
  HostId host;
};
struct LinkEnded {
  HostId host;
  Problem problem;
};
struct LinkResumed {  // what the host has said during an outage follows
  HostId host;
};
struct Arranged {};
struct ProcessEnded {
  HostId host;
  ProcessId process;
  ExitStatus status;
  int signal_sent = 0;         // by Platoon, before that
  bool out_of_memory = false;  // the OOM killer has just killed a process of its host
};
struct RankFailed {  // it has aborted or left MPI, whatever its exit status
  Failure failure;
  int signal_sent = 0;
};
struct Progressed {};  // there was output, or a collective has finished
struct Failed {        // any failure but a process's or a link's
  Failure failure;
};
struct Interrupted {
  int signal;
  bool skips_grace = false;
};
struct Paused {  // the launcher itself has not run
  Clock::duration length;
};
struct Diagnosed {};
struct GpusExamined {};
struct ResultsFetched {};
struct Tick {};
}  // namespace event

using Event = std::variant<event::HostGreeted, event::HostReady, event::HostCleared,
                           event::LinkEnded, event::Arranged, event::ProcessEnded,
                           event::RankFailed, event::Progressed, event::Failed, event::Interrupted,
                           event::Paused, event::Diagnosed, event::Tick, event::HostChecked,
                           event::GpusExamined, event::LinkResumed, event::ResultsFetched>;

struct Action {
  enum class Kind {
    arrange,  // `members` are chosen; Arranged or Failed follows
    cancel_arranging,
    start_workers,
    diagnose,       // take the stacks before the stop changes them; Diagnosed follows
    announce_stop,  // the attempt ends early, and `outcome` says why
    examine_gpus,   // look for faults behind the attempt's failure; GpusExamined follows
    fetch_results,  // ResultsFetched follows
    cancel_fetching,
    announce_restart,  // the attempt is over, and `outcome` has its cause
    finish,            // comes once, last
    // The rest are for `host`.
    connect,  // with a new link
    check,    // HostChecked follows
    stop_workers,
    kill_workers,
    close_link,       // LinkEnded follows
    drop_link,        // nothing more is heard
    warn_of_absence,  // the job goes on without it, and `problem_of` says why
    avoid_suspect,    // the next attempt does without it, and `doubt_about` says why
    use_suspect,      // the next attempt needs it in spite of that
    clear_suspicion,  // it is neither unfit nor suspect any more
  };

  Kind kind;
  HostId host{};
  bool operator==(const Action&) const = default;
};

}  // namespace platoon::launcher
