#pragma once

// A job's attempts and warnings in time, from its events.jsonl and its record, and the time that it
// has lost to failures. Times are in milliseconds since 1970.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "launcher/watch/job_view.hpp"

namespace platoon::launcher::report {

// Nothing if `recorded` is empty or damaged.
std::optional<std::int64_t> milliseconds_of(const std::string& recorded);

struct Timeline {
  // From the start of its first worker until it has failed or the job has ended.
  struct Period {
    int attempt = 0;
    std::int64_t start_ms = 0;
    std::int64_t end_ms = 0;
    std::string state;  // a job's, or "requeued"
    std::string cause;
    std::vector<std::string> hosts;
    // Slurm has requeued the job since, so job.json tells of other attempts with these numbers.
    bool is_superseded = false;
    // That is a failure in the record, but it is how the user meant the job to end.
    bool has_reached_time_limit = false;

    bool is_loss() const { return state == "failed" && !has_reached_time_limit; }
  };

  struct Mark {
    std::int64_t time_ms = 0;
    std::string event;
    std::string message;
  };

  std::int64_t start_ms = 0;
  std::int64_t end_ms = 0;  // now if the job runs, and its last sign of life if it is lost
  std::vector<Period> attempts;
  std::vector<Mark> marks;

  // Platoon does not know a job's checkpoints, so the time lost lies between these two and their
  // sum: from each failure until the next attempt runs, and within the attempts that failed.
  std::int64_t restarting_ms() const;
  std::int64_t failed_ms() const;
};

// `last_sample_ms` is the end of the job's last sample, or 0.
Timeline timeline_of(const watch::JobView& job, std::int64_t last_sample_ms, std::int64_t now_ms);

}  // namespace platoon::launcher::report
