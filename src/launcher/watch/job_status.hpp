#pragma once

// A job's status: all that job.json holds, as types. The job process fills it in, and every command
// that reads about a job gets it back in the same form. docs/jobs.md describes the fields.
//
// Users keep job.json, so a field is only ever added. Empty text stands for null.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace platoon::launcher {

inline constexpr const char* kRecordFile = "job.json";
inline constexpr const char* kEventsFile = "events.jsonl";
inline constexpr const char* kLauncherLogFile = "launcher.log";

// What stands before the names of an attempt's logs, within the job's folder.
inline std::string attempt_folder(int attempt) {
  return attempt > 0 ? "attempt_" + std::to_string(attempt) + "/" : "";
}

// What stands before each line of a process's output: "[node1:3]". The controller has no rank.
inline std::string label_of(const std::string& host, std::optional<int> rank) {
  return rank ? "[" + host + ":" + std::to_string(*rank) + "]" : "[controller]";
}

// The version of job.json and events.jsonl.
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

  int world_size() const;
  std::vector<std::string> host_names() const;
  // These two are empty while the job has no outcome.
  Exit exit() const { return outcome ? outcome->exit : Exit{}; }
  std::string ended_at() const { return outcome ? outcome->ended_at : ""; }
  // The cause of the latest failure; empty if there has been none.
  Failure cause() const;
};

// The text of job.json.
std::string to_json(JobStatus status);

// Nothing if `text` is not that of a job.json. A field that is unknown is ignored, and one that is
// missing or has the wrong type stays empty, so that files of other releases open.
std::optional<JobStatus> job_status_from_json(std::string_view text);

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
