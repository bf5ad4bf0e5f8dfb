#pragma once

// Which process runs where in one attempt of a job, and what has become of each.

#include <chrono>
#include <csignal>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "base/process.hpp"
#include "base/wire.hpp"
#include "config/torchrun_settings.hpp"
#include "launcher/ids.hpp"
#include "link/inventory.hpp"
#include "link/observations.hpp"

namespace platoon::launcher {

struct Roster {
  // A host that runs workers.
  struct Host {
    HostId id{};
    std::string connection;  // the name of its Transport
    std::string address;
    std::string interface;
    int first_rank = 0;
    int workers = 0;
  };

  struct Process {
    ProcessId id{};
    HostId host{};
    Role role = Role::worker;
    int rank_offset = 0;  // the ranks before those of this launcher
    int local_rank = 0;
    std::string device;
    int device_index = 0;  // its ordinal in the worker's process
    std::optional<link::Gpu> gpu;
    std::vector<int> cpus;  // none: unbound
    std::string log;        // within the job's log folder, less ".out" or ".err"

    int pid = 0;
    std::optional<ExitStatus> status;
    link::ExitContext ended_in;
    std::chrono::steady_clock::time_point ended_at;  // when the launcher heard of it
    std::uint64_t operations = 0;                    // collectives entered, as last heard
    std::vector<link::ProcessState> tree;            // it and its descendants, as last inspected
    std::string place;  // "in main (train.py:12)", if its stacks were taken at a hang

    // A wrapper script passes its child's signal on as an exit code.
    bool died_of(int signal) const {
      return status && (status->signal != 0 ? status->signal : status->code - 128) == signal;
    }
    bool was_killed_from_outside() const {
      return died_of(SIGKILL) && ended_in.signal_sent != SIGKILL;
    }

    // Nothing for the controller.
    std::optional<int> rank() const {
      return role == Role::worker ? std::optional(rank_offset + number_of(id)) : std::nullopt;
    }
  };

  int attempt = 0;
  IdVector<HostId, std::string> names;  // of all the job's hosts, in use or not
  std::vector<Host> hosts;              // in rank order
  // The workers in rank order, and then any controller. Empty until every host is ready.
  IdVector<ProcessId, Process> processes;
  std::optional<int> input_rank;  // of --stdin
  // If it is partial, the ranks of other launchers lie before and after those here. An agent knows
  // a worker by its ProcessId, which is then not its rank.
  config::WorldPart part;

  int first_rank() const { return hosts.empty() ? 0 : hosts.front().first_rank; }
  int worker_count() const {
    return hosts.empty() ? 0 : hosts.back().first_rank + hosts.back().workers - first_rank();
  }
  int world_size() const { return part.nodes * worker_count(); }
  // Of this launcher's workers.
  std::vector<int> ranks() const {
    std::vector<int> all(worker_count());
    std::iota(all.begin(), all.end(), first_rank());
    return all;
  }
  const Process& worker(int rank) const { return processes[ProcessId{rank - first_rank()}]; }
  // Null if the job has none.
  const Process* controller() const {
    return processes.empty() || processes.back().role != Role::controller ? nullptr
                                                                          : &processes.back();
  }

  // The hosts that run any process.
  std::vector<HostId> hosts_in_use() const {
    std::vector<HostId> ids;
    for (const Host& host : hosts) ids.push_back(host.id);
    if (controller() != nullptr) ids.push_back(controller()->host);
    return ids;
  }

  // Whether the agent of `host` runs a process by that number.
  bool runs(HostId host, int number) const {
    return number >= 0 && number < std::ssize(processes) &&
           processes[ProcessId{number}].host == host;
  }
  // The process that an agent speaks of. Throws wire::Malformed if it is not that agent's.
  ProcessId process_on(HostId host, int number) const {
    if (runs(host, number)) return ProcessId{number};
    throw wire::Malformed("its agent spoke of a worker that is not its own");
  }
};

}  // namespace platoon::launcher
