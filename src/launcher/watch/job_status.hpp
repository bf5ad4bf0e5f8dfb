#pragma once

// A job's status: all that job.json holds, as types. The job process fills it in, and every command
// that reads about a job gets it back in the same form. docs/jobs.md describes the fields.
//
// Users keep job.json, so a field is only ever added. Empty text stands for null.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "config/torchrun_settings.hpp"

namespace platoon::launcher {

inline constexpr const char* kRecordFile = "job.json";
inline constexpr const char* kEventsFile = "events.jsonl";
inline constexpr const char* kLauncherLogFile = "launcher.log";
inline constexpr const char* kRunsFile = "runs.jsonl";

// The id of a sweep's run, and its log folder within the sweep's.
inline std::string run_id(const std::string& sweep, int number) {
  return sweep + "." + std::to_string(number);
}
inline std::string run_folder(int number) { return "run_" + std::to_string(number); }

// What stands before the names of an attempt's logs, within the job's folder.
inline std::string attempt_folder(int attempt) {
  return attempt > 0 ? "attempt_" + std::to_string(attempt) + "/" : "";
}

// What stands before each line of a process's output: "[node1:3]". The controller has no rank.
inline std::string label_of(const std::string& host, std::optional<int> rank) {
  return rank ? "[" + host + ":" + std::to_string(*rank) + "]" : "[controller]";
}

// The version of job.json, events.jsonl and runs.jsonl.
inline constexpr int kFormatVersion = 1;

struct JobStatus {
  // How a process or a job has ended.
  struct Exit {
    std::optional<int> code;
    std::string signal;  // its name

    bool is_known() const { return code || !signal.empty(); }
  };

  struct Gpu {
    std::string name;
    std::string uuid;
    std::optional<std::int64_t> memory_mib;
    std::string bus;
  };

  // A member of a worker's process tree, as found at a stall.
  struct Task {
    int pid = 0;
    std::string name;
    std::string state;
    std::string waits_in;
  };

  struct Process {
    std::optional<int> rank;  // none for the controller
    std::string device;
    std::optional<Gpu> gpu;
    std::optional<std::vector<int>> cpus;
    std::optional<int> pid;
    std::string output_log;  // like the next, within the job's folder
    std::string error_log;
    Exit exit;
    std::uint64_t collectives = 0;
    std::vector<Task> tree;
  };

  struct Host {
    std::string name;
    std::string connection;
    std::string address;
    std::string interface;
    std::vector<Process> workers;
  };

  struct Failure {
    std::string kind;
    std::string host;
    std::optional<int> rank;
    std::string device;
    Exit exit;
    std::string message;

    bool is_cause = false;  // of a failed attempt; no other failure has the fields below
    std::vector<std::string> last_lines;
    std::vector<std::string> hints;
    std::vector<std::string> others;
    std::string log;
  };

  struct FailedAttempt {
    int attempt = 0;
    std::string ended_at;
    std::vector<std::string> hosts;
    std::vector<Failure> failures;  // the cause first
  };

  struct Outcome {
    std::string ended_at;
    Exit exit;
    std::vector<Failure> failures;
  };

  // The code that the job runs. All is empty outside a git repository and without a snapshot.
  struct Code {
    std::string commit;
    std::optional<bool> is_dirty;
    std::string snapshot;  // its digest
    std::string folder;    // the job's private copy, on each of its hosts
  };

  // A sweep's own record has this, and no hosts.
  struct Sweep {
    std::vector<std::string> names;
    std::map<std::string, int> runs;  // how many are in each state
  };

  // The record of a sweep's run has this.
  struct Run {
    std::string sweep;  // its id
    int number = 0;
    std::map<std::string, std::string> values;
    static auto fields(auto& self) { return std::tie(self.sweep, self.number, self.values); }
  };

  std::optional<int> format_version;
  std::string platoon_version;
  std::string id;
  std::string name;
  std::string state;
  std::string started_at;
  std::string launcher_host;
  std::optional<int> launcher_pid;
  std::string experiment;
  std::string program;
  std::vector<std::string> arguments;
  std::string workdir;
  std::optional<int> input_rank;
  std::string shown_ranks;
  int attempt = 0;
  std::vector<Host> hosts;
  std::optional<Process> controller;
  std::vector<FailedAttempt> failed_attempts;
  std::optional<Outcome> outcome;
  std::map<std::string, std::vector<std::string>> options;  // see config::Plan
  Code code;
  std::string queued_at;
  std::string waits_for;  // while it is queued, in words that follow "it waits for"
  std::string after;      // like the next, a job's id
  std::string rerun_of;
  std::string slurm_job;  // Slurm's id for it, if --slurm has handed it over
  std::optional<Sweep> sweep;
  std::optional<Run> run;
  std::optional<config::WorldPart> part;  // if other launchers have started the other hosts

  // When the user gave the command.
  const std::string& launched_at() const { return queued_at.empty() ? started_at : queued_at; }
  // The program or the experiment, and the arguments.
  std::vector<std::string> command() const;
  // These two count only the workers of this job's launcher.
  int world_size() const;
  std::vector<int> ranks() const;
  std::vector<std::string> host_names() const;
  // These two are empty while the job has no outcome.
  Exit exit() const { return outcome ? outcome->exit : Exit{}; }
  std::string ended_at() const { return outcome ? outcome->ended_at : ""; }
  // The cause of the latest failure; empty if there has been none.
  Failure cause() const;
};

// The text of a file in a job's folder; empty if it cannot be read.
std::string read_record_file(const std::string& folder, const std::string& name);

// The text of job.json.
std::string to_json(JobStatus status);

// Nothing if `text` is not that of a job.json. A field that is unknown is ignored, and one that is
// missing or has the wrong type stays empty, so that files of other releases open.
std::optional<JobStatus> job_status_from_json(std::string_view text);

// The same, of the job.json in `folder`.
std::optional<JobStatus> recorded_in(const std::string& folder);

// A line of runs.jsonl. A run gets one when it is queued and whenever its state changes, and the
// last one counts. The run's own job.json is written first, and so knows better after a crash.
struct RunStatus {
  std::optional<int> format_version = kFormatVersion;
  int number = 0;
  std::string name;
  std::map<std::string, std::string> values;
  std::string state;  // a job's, or "skipped" if the sweep has stopped early
  std::vector<std::string> hosts;
  std::string started_at;
  std::string ended_at;
  JobStatus::Exit exit;
  std::string kind;  // of its failure, as in job.json
  std::string cause;
  std::string last_line;  // of the output of the process that failed
};

std::string to_json_line(RunStatus status);
// Nothing if `line` is damaged.
std::optional<RunStatus> run_status_of(std::string_view line);
// The runs of the sweep in `folder`, by number. Only the lines that hold `text` are read.
std::map<int, RunStatus> runs_recorded_in(const std::string& folder, std::string_view text = "");

// The line of events.jsonl that tells of a worker's or the controller's start.
struct StartEvent {
  std::string event;
  int attempt = 0;
  std::optional<int> rank;
  std::string host;
  std::string output;
  std::string error;
};

// Nothing if `line` is any other.
std::optional<StartEvent> start_event_of(std::string_view line);

}  // namespace platoon::launcher
