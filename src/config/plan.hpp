#pragma once

// The plan of a job: its command, hosts and settings, each with the place that it came from.
// planning/load.hpp makes it, and the launcher carries it out.

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "config/device.hpp"
#include "config/ranges.hpp"

namespace platoon::config {

using Seconds = std::chrono::duration<double>;

// A value and where it came from. `source` is worded for a message: "command line",
// "PLATOON_HOSTS", ".platoonrc:3" or "default".
template <class T>
struct Setting {
  T value{};
  std::string source = "default";

  bool is_default() const { return source == "default"; }
};

// Where Slurm is to start a host's agent.
struct SlurmStep {
  std::string job;
  std::string node;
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
  // Whether PLATOON_DEVICES in this host's login environment outranks `devices`.
  bool takes_login_devices = false;

  // [env], [env HOST] and -e, merged.
  std::map<std::string, Setting<std::string>> env;

  // From a scheduler's allocation.
  Setting<std::optional<int>> slots;  // allocated tasks or cores: the default count for --cpu
  std::optional<SlurmStep> step;      // if set, srun starts the agent, even on this machine
  bool is_pod = false;                // a Kubernetes pod, which may start late
};

// What each worker runs: exactly one of `experiment` and `program` is set, except in a dry run.
struct Command {
  std::string experiment;
  std::string program;
  std::vector<std::string> arguments;  // those after PROGRAM, then those of -w
  std::string controller;              // empty: EXPERIMENT_controller, if there is one
  std::vector<std::string> controller_arguments;
};

// Both are 0 where Platoon may choose.
struct PortRange {
  int low = 0;
  int high = 0;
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
  Setting<std::optional<int>> input_rank;  // of --stdin
  Setting<bool> detach;
};

}  // namespace platoon::config
