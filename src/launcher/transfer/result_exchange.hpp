#pragma once

// Copies a job's results from its hosts to the launcher's, and from there to the hosts of its next
// attempt. It blocks, and so runs in a FileTask.
//
// A result's *name* is its path as the user would type it: relative, absolute or after "~/".

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "launcher/transfer/file_task.hpp"

namespace platoon::launcher {

struct ResultPlace {
  std::string folder;
  std::string home;

  std::string path_of(const std::string& name) const;
};

struct ResultSource {
  std::string host;
  std::string label;  // its files that yield their names are kept as NAME.from-LABEL
  std::size_t session = 0;
  ResultPlace place;
  std::int64_t since_ns = 0;    // files from before this are older than the attempt
  std::int64_t started_ns = 0;  // the same with no slack for the host's clock, if that is known
  bool has_run = true;          // if not, nothing is fetched from it
  bool is_target = false;       // it is to get what the others have written
};

struct FetchReport {
  std::size_t files = 0;
  std::int64_t bytes = 0;
  std::set<std::string> hosts;
  std::vector<std::string> beside;
  std::vector<std::string> newer;              // at home, and kept
  std::vector<std::string> unmatched;          // of the user's paths
  std::map<std::size_t, Problem> not_fetched;  // by source, like the next
  std::map<std::size_t, Problem> not_delivered;

  // "fetched 3 files (12 MiB) from node1"; empty if there were none.
  std::string summary() const;
  std::vector<std::string> warnings() const;
  // One for all of `not_fetched`, with no fix.
  std::optional<Problem> problem(const std::vector<ResultSource>& sources) const;
};

// One serves all of a job's attempts, since it remembers what each host has had.
class ResultExchange {
 public:
  ResultExchange(std::vector<std::string> patterns, ResultPlace home)
      : patterns_(std::move(patterns)), home_(std::move(home)) {}

  // `sources` are in rank order. A call waits for one that another thread has not finished.
  FetchReport run(const std::vector<ResultSource>& sources, FileTask::Sessions& sessions,
                  TransferProgress& fetching, TransferProgress& delivering);

 private:
  class Run;
  using Listing = std::map<std::string, link::FileEntry>;  // by name

  std::mutex mutex_;
  std::vector<std::string> patterns_;
  ResultPlace home_;
  std::map<std::string, Listing> settled_;  // by label
  // What the job has written and not removed. Only this goes to other hosts, since the home may
  // hold an earlier job's checkpoints too.
  std::set<std::string> names_;
  std::map<std::pair<std::string, std::string>, int> replacements_;  // by label and name
};

}  // namespace platoon::launcher
