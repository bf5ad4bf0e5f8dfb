#pragma once

// The MPI support for one attempt's workers. It serves PMI-1, PMIx or both. If it serves neither,
// it checks from time to time that no worker has loaded an MPI.

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "agent/mpi/pmi_server.hpp"
#include "agent/mpi/pmix_process.hpp"

namespace platoon::agent {

class MpiService {
 public:
  struct Handlers {
    std::function<void(const link::MpiReport&)> report;
    std::function<void(const std::string& why)> on_fault;
  };

  // `workers` holds the running workers by rank, and must outlive this object.
  MpiService(EventLoop& loop, Children& children, const std::map<int, pid_t>& workers,
             Clock::duration timeout, Handlers handlers);

  // Calls `start_workers` once the servers listen. If that is at once, an exception from it passes
  // through; a later one goes to `on_fault`.
  void open(const link::MpiSetup& setup, const SpawnRequest& worker, Callback start_workers);
  // Adds the rank's MPI variables to `environment`. Returns a descriptor for the worker to inherit,
  // which the caller closes after the spawn.
  Fd prepare_worker(int rank, int local_rank, Environment& environment);

  void receive(const link::Fenced& fenced);
  // Reports the MPI calls that the rank made just before it ended.
  void drain(int rank);
  // Call this just before the workers are stopped.
  void prepare_to_stop();
  // Call this once no worker runs and none is to start.
  void close();

 private:
  void pmix_ended(const std::string& why);
  void print_for(int rank, const std::string& text) const;
  void start_workers_late();
  void watch(Clock::time_point since);

  EventLoop& loop_;
  Children& children_;
  const std::map<int, pid_t>& workers_;
  Clock::duration timeout_;
  Handlers handlers_;
  Callback start_workers_;  // set while the PMIx server starts
  std::optional<PmiServer> pmi_;
  std::optional<PmixProcess> pmix_;
  Environment defaults_;
  std::vector<Environment> pmix_variables_;  // by local rank
  std::set<std::string> leftovers_;
  Timer watch_timer_{loop_};
};

}  // namespace platoon::agent
