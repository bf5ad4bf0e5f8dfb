#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/process.hpp"
#include "link/inventory.hpp"
#include "link/observations.hpp"

namespace platoon::launcher {

// Who runs where in one attempt, and what has become of them.
struct Roster {
  struct Host {
    std::string name;
    std::string connection;  // the way in: the name of its Transport
    std::string address;
    std::string interface;
    int first_rank = 0;
    int workers = 0;
    int id = 0;  // its place in the plan, which it keeps while other hosts come and go
  };

  struct Worker {
    int host = 0;  // its place in `hosts`
    std::string device;
    int device_index = 0;  // its ordinal in the worker's process
    std::string log;       // within the job's log folder, less ".out" or ".err"
    int pid = 0;
    std::optional<ExitStatus> status;
    std::optional<link::Gpu> gpu;
    std::vector<int> cpus;  // none: unbound
    link::Circumstances ended_in;
    std::uint64_t operations = 0;               // collectives entered, as last heard
    std::vector<link::ProcessState> processes;  // it and its descendants, as last inspected
  };

  std::vector<Host> hosts;
  std::vector<Worker> workers;  // by rank; empty until every host is ready
  int attempt = 0;
  std::vector<std::string> names;  // of all the job's hosts, by id
  // The user's controller is supervised as a worker is. It goes by the rank after the last, and
  // has an agent of its own on the launcher's host, which is none of `hosts`.
  std::optional<Worker> controller;
  Host controller_host;

  int processes() const { return static_cast<int>(workers.size()) + (controller ? 1 : 0); }
  bool is_controller(int rank) const { return controller && rank == std::ssize(workers); }
  Worker& process(int rank) {
    return controller && is_controller(rank) ? *controller : workers[rank];
  }
  const Worker& process(int rank) const {
    return controller && is_controller(rank) ? *controller : workers[rank];
  }
  // Whether an agent may speak of `rank`. `host` is an id.
  bool runs_on(int rank, int host) const {
    return rank >= 0 && rank < processes() && host_of(rank).id == host;
  }
  const Host& host_of(int rank) const {
    return is_controller(rank) ? controller_host : hosts[workers[rank].host];
  }
};

}  // namespace platoon::launcher
