#pragma once

// The options of the commands that act on a job that was started earlier: ps, logs, attach,
// stacks, report, stop, wait, rerun and fetch.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/options.hpp"
#include "config/ranges.hpp"

namespace platoon::config {

struct Query {
  std::string job;                // empty: not given
  std::vector<std::string> jobs;  // `job` and those after it, for a command that takes several
  std::vector<std::string> paths;
  bool all = false;
  bool watch = false;
  bool json = false;
  bool follow = false;
  bool now = false;
  bool native = false;
  bool timestamps = false;
  std::string output;  // a file; empty: not given
  std::optional<RankSet> ranks;
  std::optional<int> attempt;
  std::optional<int> tail;
};

OptionTable query_options(std::string_view command);

// Throws Error.
Query read_query(std::string_view command, const std::vector<std::string>& arguments);

}  // namespace platoon::config
