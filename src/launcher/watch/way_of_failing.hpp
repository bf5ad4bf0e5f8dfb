#pragma once

// Tells which runs of a sweep have failed in the same way.

#include <cctype>
#include <string>

#include "base/text.hpp"
#include "launcher/watch/job_status.hpp"

namespace platoon::launcher {

// The exit and the last line, less the run's own values and all numbers, such as times and pids.
inline std::string way_of_failing(const RunStatus& run) {
  std::string line = run.last_line;
  for (const auto& [name, value] : run.values) {
    if (value.size() < 2) continue;
    for (std::size_t at = 0; (at = line.find(value, at)) != std::string::npos;)
      line.erase(at, value.size());
  }
  std::erase_if(line, [](unsigned char c) { return std::isdigit(c) != 0; });
  return join({std::to_string(run.exit.code.value_or(-1)), run.exit.signal, line}, " ");
}

}  // namespace platoon::launcher
