#pragma once

// Carries out the JobMachine's actions that concern health: checks a host's GPUs and runs
// --health-check before an attempt, looks for bad hardware after a failed one, and says which hosts
// are left out. One listing of a host's GPUs serves the report of a failure and the next check.

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "launcher/hosts/host_set.hpp"
#include "launcher/job/logs/job_record.hpp"
#include "launcher/job/machine/job_events.hpp"
#include "launcher/job/start/host_setup.hpp"

namespace platoon::launcher {

// The request for the plan's --health-check on `host`.
link::RunHealthCheck health_check_request(const HostSetup& host, const config::Plan& plan);

class HealthChecks {
 public:
  struct Context {
    Connector& connector;
    Console& console;
    HostSet& hosts;
    JobRecord& record;
    const IdVector<HostId, HostSetup>& setups;
    std::function<void(const Event&)> decide;
  };

  explicit HealthChecks(Context context) : context_(std::move(context)) {}

  // The host has its workers' places. Returns whether it has anything to be checked.
  bool add(HostId host);
  // Its link has ended, or is about to.
  void cancel(HostId host);
  void note_start(const std::vector<HostId>& members);
  void note_survivors(HostId host, const std::vector<int>& pids);

  // HostChecked and GpusExamined follow, maybe at once.
  void check(HostId host);
  void examine(const std::vector<HostId>& members);
  // Adds what `examine` has found to the explanation of the attempt's failure.
  void explain(Explanation& explanation, const Failure& cause, const Roster& roster);

  // Each of these speaks only if it has news.
  void avoid_suspect(HostId host, const Problem& doubt);
  void use_suspect(HostId host, const Problem& doubt);
  void clear_suspicion(HostId host);

 private:
  enum class Examination { none, asked, answered };
  struct Entry {
    explicit Entry(EventLoop& loop) : timer(loop) {}

    bool has_gpus = false;  // false while it has no link
    link::Inventory listing;
    bool is_fresh = false;  // no check has used `listing` yet
    bool is_listing = false;
    bool is_checking = false;
    PendingRequest request;
    Timer timer;
    std::optional<Problem> last_fault;  // since the last attempt
    bool is_doubted = false;            // as far as the users have been told
    std::string last_notice;

    // These belong to the last attempt that ran there.
    link::Inventory before;
    Examination examination = Examination::none;
    bool may_hold_memory = false;
    std::optional<Clock::time_point> memory_awaited_until;
    std::vector<int> survivors;
    std::vector<Problem> logged;
    Clock::time_point logged_at;
  };

  Entry& entry_of(HostId host);
  void list_gpus(HostId host);
  void end_examination_of(HostId host);
  std::vector<Problem> gpu_faults(HostId host);
  void judge(HostId host);
  bool awaits_memory(HostId host, const Problem& held);
  void conclude(HostId host, const std::optional<Problem>& finding);
  void notify(HostId host, const char* event, const std::string& notice, const std::string& reason);

  Context context_;
  std::map<HostId, Entry> entries_;
  std::set<HostId> examining_;
  Clock::time_point examination_began_;
  Timer examined_{context_.connector.loop};
};

}  // namespace platoon::launcher
