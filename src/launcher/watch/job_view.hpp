#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/watch/protocol.hpp"

// What visitors make of job.json and events.jsonl. Fields that they do not know are ignored.
namespace platoon::launcher::watch {

struct Ending {
  std::optional<int> exit_code;
  std::string signal;  // its name

  bool is_known() const { return exit_code || !signal.empty(); }
};

struct WorkerView {
  std::optional<int> rank;  // none for the controller
  std::string host;
  std::string device;
  std::optional<int> pid;
  std::vector<std::string> logs;  // within the job's folder
  Ending ending;

  // From `observe`.
  std::string state;
  std::optional<Reading> reading;
  std::optional<std::chrono::duration<double>> silence;  // none if it has printed nothing
  std::string straggles;                                 // why; empty if it does not
};

struct JobView {
  std::string id;
  std::string name;
  std::string state;
  std::string folder;
  std::string launcher_host;
  std::optional<int> launcher_pid;
  std::string started_at;
  std::string ended_at;
  std::optional<std::chrono::system_clock::time_point> alive_at;  // as last known
  int attempt = 0;
  std::string shown_ranks;
  std::optional<int> input_rank;
  std::vector<std::string> hosts;
  std::vector<WorkerView> workers;  // by rank, and then the controller
  Ending ending;
  std::string cause;          // of its latest failure
  std::string last_line;      // of that failure's error
  bool is_elsewhere = false;  // its launcher is on another host, so nothing vouches for `state`

  bool is_over() const { return ending.is_known() || state == "lost"; }
  int world_size() const;
};

// Nothing if `record` is not the text of a job.json.
std::optional<JobView> view_of(std::string_view record, std::string folder);

// The event of a worker's or the controller's start.
struct StartEvent {
  int attempt = 0;
  std::optional<int> rank;
  std::string host;
  std::string output;
  std::string error;
};
std::optional<StartEvent> start_event_of(std::string_view line);

std::chrono::system_clock::time_point time_of(const std::string& recorded);

}  // namespace platoon::launcher::watch
