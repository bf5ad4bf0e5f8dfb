#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/options.hpp"
#include "config/rank_set.hpp"

namespace platoon::config {

// The arguments of a command that deals with a job already started: ps, logs, attach or stop.
struct Query {
  std::string job;  // empty: not given
  bool watch = false;
  bool json = false;
  bool follow = false;
  bool now = false;
  std::optional<RankSet> ranks;
  std::optional<int> attempt;
  std::optional<int> tail;
};

std::span<const Option> query_options(std::string_view command);

// Throws Error.
Query read_query(std::string_view command, const std::vector<std::string>& arguments);

}  // namespace platoon::config
