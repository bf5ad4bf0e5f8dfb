#include "launcher/queue/early_stop.hpp"

#include <cctype>

#include "base/text.hpp"

namespace platoon::launcher {
namespace {

// The exit and the last line, less the run's own values and all numbers, such as times and pids.
std::string way_of_failing(const RunStatus& run) {
  std::string line = run.last_line;
  for (const auto& [name, value] : run.values) {
    if (value.size() < 2) continue;
    for (std::size_t at = 0; (at = line.find(value, at)) != std::string::npos;)
      line.erase(at, value.size());
  }
  std::erase_if(line, [](unsigned char c) { return std::isdigit(c) != 0; });
  return join({std::to_string(run.exit.code.value_or(-1)), run.exit.signal, line}, " ");
}

}  // namespace

void EarlyStop::note_start(int number) {
  if (!way_) first_wave_.insert(number);
}

void EarlyStop::note_end(const RunStatus& run) {
  forget(run.number);
  const std::string way = way_of_failing(run);
  if (run.state != "failed" || way != way_.value_or(way)) has_variety_ = true;
  way_ = way;
  ++failures_;
}

}  // namespace platoon::launcher
