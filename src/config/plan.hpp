#pragma once

// The plan of a job: its command, hosts and settings, each with the place that it came from.
// planning/load.hpp makes it, and the launcher carries it out. A queue passes it between processes
// of one executable, so `fields` must tie every member; it is never stored.

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "config/device.hpp"
#include "config/ranges.hpp"
#include "config/torchrun_settings.hpp"

namespace platoon::config {

using Seconds = std::chrono::duration<double>;

// A value and where it came from. `source` is worded for a message: "command line",
// "PLATOON_HOSTS", ".platoonrc:3" or "default".
template <class T>
struct Setting {
  T value{};
  std::string source = "default";

  bool is_default() const { return source == "default"; }
  static auto fields(auto& self) { return std::tie(self.value, self.source); }
};

// Where Slurm is to start a host's agent.
struct SlurmStep {
  std::string job;
  std::string node;
  static auto fields(auto& self) { return std::tie(self.job, self.node); }
};

struct Host {
  std::string name;       // with no user, port or brackets; this machine goes by its host name
  std::string user;       // empty: SSH's choice
  int port = 0;           // 0: SSH's choice
  bool is_local = false;  // this machine, reached without SSH
  std::string source;

  Setting<std::optional<int>> workers;  // the host's own count, else -n
  // One per worker, in rank order. Without a value: the host's GPUs, which are found at launch; the
  // first `workers` of them if that is set.
  Setting<std::optional<std::vector<Device>>> devices;
  // The rest of a list that `workers` has cut short. They stand in for `devices` that are not free.
  std::vector<Device> further_devices;
  // Whether PLATOON_DEVICES in this host's login environment outranks `devices`.
  bool takes_login_devices = false;
  // How many workers the host takes from a queue, of which this job's get their share of its cores.
  // 0: the job has them all.
  int capacity = 0;

  // [env], [env HOST] and -e, merged.
  std::map<std::string, Setting<std::string>> env;

  // Its workers get the variables of the srun or mpirun around the launcher, as under torchrun.
  bool keeps_outer_variables = false;

  // From a scheduler's allocation.
  Setting<std::optional<int>> slots;  // allocated tasks or cores: the default count for --cpu
  std::optional<SlurmStep> step;      // if set, srun starts the agent, even on this machine
  bool is_pod = false;                // a Kubernetes pod, which may start late

  static auto fields(auto& self) {
    return std::tie(self.name, self.user, self.port, self.is_local, self.source, self.workers,
                    self.devices, self.further_devices, self.takes_login_devices, self.capacity,
                    self.env, self.keeps_outer_variables, self.slots, self.step, self.is_pod);
  }
};

// What each worker runs: exactly one of `experiment` and `program` is set, except in a dry run.
struct Command {
  std::string experiment;
  std::string program;
  std::vector<std::string> arguments;  // those after PROGRAM, then those of -w
  std::string controller;              // empty: EXPERIMENT_controller, if there is one
  std::vector<std::string> controller_arguments;

  static auto fields(auto& self) {
    return std::tie(self.experiment, self.program, self.arguments, self.controller,
                    self.controller_arguments);
  }
};

// Both are 0 where Platoon may choose.
struct PortRange {
  int low = 0;
  int high = 0;
  static auto fields(auto& self) { return std::tie(self.low, self.high); }
};

// All that the user asked for, checked, and fixed before anything starts.
struct Plan {
  Command command;
  std::vector<Host> hosts;                 // never empty
  Setting<std::string> name;               // one path component: the job's folder in `log_dir`
  Setting<std::string> log_dir;            // on this host, with ~ expanded
  Setting<std::string> workdir;            // absolute, or starts with ~ for each host to expand
  Setting<std::string> python;             // empty: python3, looked up on this host
  Setting<std::string> framework{"auto"};  // or "none", or one of launcher/frameworks
  Setting<bool> sync;
  Setting<std::string> rsh;      // empty: SSH. Else words as in -w, of which one holds {host}.
  Setting<std::string> network;  // an interface's name or a subnet; empty: any
  Setting<PortRange> ports;
  Setting<std::string> accelerator;  // empty: any type
  Setting<bool> free;
  Setting<bool> isolate_devices;
  Setting<std::string> bind{"auto"};      // or "none"
  Setting<std::string> gpu_path{"auto"};  // or "ipc", "ipc-cpu" or "nccl"
  Setting<Seconds> grace{Seconds(10)};
  Setting<Seconds> host_timeout{Seconds(20)};
  Setting<Seconds> stall_timeout;  // 0: none
  Setting<int> max_restarts;
  Setting<int> spares;     // how many at the end of `hosts` are spares; fewer than all
  Setting<int> min_hosts;  // 0: all but the spares
  Setting<RankSet> show;   // the workers whose output is printed
  Setting<bool> quiet;
  Setting<bool> timestamps;
  Setting<std::optional<int>> input_rank;  // of --stdin
  Setting<bool> detach;

  // 0: none. Otherwise each host's `devices` and `workers` say which of its GPUs may be chosen.
  Setting<int> gpus;
  // Not 0 in a sweep on CPUs: each run has this many workers, on one host. A host's `workers` then
  // says how many it takes at a time, and defaults to its cores.
  int cpu_workers = 0;
  Setting<bool> wait;
  Setting<std::string> after;  // a job, as the user has named it
  Setting<bool> snapshot;
  Setting<Seconds> time_limit;                // 0: none
  Setting<std::string> notify;                // a command for /bin/sh
  Setting<std::optional<std::string>> slurm;  // sbatch's further arguments, as in -w
  Setting<std::string> health_check;          // a command for /bin/sh
  Setting<Seconds> linger;                    // 0 ends an earlier one, unless it is the default
  Setting<std::string> preload;               // Python modules, with commas between them
  Setting<int> max_parallel;                  // 0: no limit
  Setting<bool> ship_env;
  Setting<std::string> container;                      // an image
  Setting<std::optional<std::string>> container_args;  // as in -w
  Setting<std::vector<std::string>> fetch;             // see `parse_result_path`

  std::optional<TorchrunSettings> torchrun;  // for `platoon torchrun`
  WorldPart part() const { return torchrun ? torchrun->part : WorldPart{}; }

  // Each option that any layer sets, as job.json has it: without what may be secret.
  std::map<std::string, std::vector<std::string>> options;

  static auto fields(auto& self) {
    return std::tie(self.command, self.hosts, self.name, self.log_dir, self.workdir, self.python,
                    self.framework, self.sync, self.rsh, self.network, self.ports, self.accelerator,
                    self.free, self.isolate_devices, self.bind, self.gpu_path, self.grace,
                    self.host_timeout, self.stall_timeout, self.max_restarts, self.spares,
                    self.min_hosts, self.show, self.quiet, self.input_rank, self.detach, self.gpus,
                    self.cpu_workers, self.wait, self.after, self.snapshot, self.time_limit,
                    self.notify, self.slurm, self.max_parallel, self.options, self.timestamps,
                    self.health_check, self.preload, self.ship_env, self.container,
                    self.container_args, self.fetch, self.linger, self.torchrun);
  }
};

}  // namespace platoon::config
