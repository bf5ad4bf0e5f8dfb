#pragma once

// --fetch: brings a job's results home after each attempt, and to the hosts of the next one.

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "launcher/job/start/host_setup.hpp"
#include "launcher/transfer/result_exchange.hpp"

namespace platoon::launcher {

class Console;

class JobResults {
 public:
  JobResults(Connector& connector, Console& console, HostSet& hosts,
             const IdVector<HostId, HostSetup>& setups);

  // Both take hosts in rank order, and call back from the loop.
  void fetch(const std::vector<HostId>& hosts,
             std::function<void(const std::optional<Problem>&)> on_done);
  // A host that has come back may have newer files than the others, so it is fetched from first.
  void deliver(const std::vector<HostId>& members,
               std::function<void(const std::map<HostId, Problem>&)> on_done);
  void cancel();
  // What to do about results that have not come.
  std::string advice(const std::string& job_id) const;

  void note_start(const std::vector<HostId>& members);
  // A host that fails, as when it shuts down, may still have what its workers have saved. So this
  // runs `close` only once the attempt's results have been fetched, or given up.
  void close_when_fetched(HostId host, Callback close);
  bool holds_link_of(HostId host) const { return held_links_.contains(host); }
  void forget_link(HostId host) { held_links_.erase(host); }

 private:
  using OnReport = std::function<void(const FetchReport&, const std::optional<Problem>&)>;

  void exchange(const std::vector<HostId>& hosts, bool are_targets, const OnReport& on_report);

  Connector& connector_;
  Console& console_;
  HostSet& hosts_;
  const IdVector<HostId, HostSetup>& setups_;
  std::shared_ptr<ResultExchange> exchange_;
  std::int64_t started_ns_ = 0;
  std::set<HostId> have_run_;
  std::set<HostId> awaited_;  // have run in an attempt whose `fetch` has yet to end
  std::map<HostId, Callback> held_links_;
  std::set<std::string> warnings_given_;
  StartupProgress::Step step_;
  std::optional<FileTask> task_;
};

}  // namespace platoon::launcher
