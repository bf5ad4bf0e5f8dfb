#pragma once

// The launcher's part in an attempt's MPI. It joins the hosts' fences, and fails a rank that aborts
// or that leaves the others waiting for ever. It does no I/O.

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "launcher/job/outcome.hpp"
#include "launcher/job/roster.hpp"
#include "link/mpi.hpp"

namespace platoon::launcher {

class MpiWorld {
 public:
  struct Handlers {
    std::function<void(HostId host, const link::Fenced&)> send;
    std::function<void(const Failure&)> fail;
    std::function<void(const std::string&)> warn;
  };

  MpiWorld(const Roster& roster, Handlers handlers);

  // Call this if the agents serve PMI or PMIx. Every rank must then join MPI, or none.
  void expect_every_rank() { is_served_ = true; }

  // Throws wire::Malformed.
  void receive(HostId host, const link::MpiReport& report);
  // The rank has exited with code 0. The roster must already have its ExitContext.
  void rank_succeeded(int rank);
  // Whether this class has failed the rank, whose exit is then no second failure.
  bool has_failed(int rank) const { return failed_.contains(rank); }

 private:
  enum class Stage { outside, started, finalized };

  void on(HostId host, const link::Fence& fence);
  void on(HostId host, const link::MpiStarted& started);
  void on(HostId host, const link::MpiFinalized& finalized);
  void on(HostId host, const link::MpiAborted& aborted);
  void on(HostId host, const link::MpiUnserved& unserved);
  void on(HostId host, const link::PmixMissing& missing);

  void release(const std::string& key, const std::map<HostId, std::string>& shares) const;
  void fail_early_exit();
  void fail(int rank, int code, std::string what);
  int checked(HostId host, int rank) const;

  const Roster& roster_;
  Handlers handlers_;
  bool is_served_ = false;
  std::map<std::string, std::map<HostId, std::string>> fences_;  // the shares so far, by host
  std::vector<Stage> stages_;                                    // by rank
  std::set<int> failed_;
  std::optional<int> first_started_;
  std::optional<int> left_early_;  // the first rank to succeed without finalizing
  std::size_t succeeded_ = 0;
  std::string pmix_missing_;
};

}  // namespace platoon::launcher
