#pragma once

// The runs of a sweep, from --each and --table, and the plan of each.

#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "config/command_line.hpp"
#include "config/context.hpp"
#include "config/plan.hpp"

namespace platoon::config {

struct Sweep {
  struct Run {
    int number = 0;                   // from 1; a run keeps it when it is rerun
    std::vector<std::string> values;  // one for each name
    static auto fields(auto& self) { return std::tie(self.number, self.values); }
  };

  std::vector<std::string> names;
  std::vector<Run> runs;  // in the order in which they start

  static auto fields(auto& self) { return std::tie(self.names, self.runs); }
};

// Every combination of the table's rows and the values of each --each; the last changes fastest.
// Throws Error.
Sweep read_sweep(const CommandLine& line, const Plan& plan, const LaunchContext& context,
                 const Warn& warn);

// `text` with each {NAME} replaced by the value at the same place in `values`.
std::string substitute(std::string_view text, const std::vector<std::string>& names,
                       const std::vector<std::string>& values);

// `plan` with the run's value in place of each {NAME}.
Plan plan_of_run(Plan plan, const Sweep& sweep, const Sweep::Run& run);
std::string name_of_run(const Plan& plan, const Sweep& sweep, const Sweep::Run& run);
// The plan's name, unless that differs from run to run.
std::string name_of_sweep(const Plan& plan, const Sweep& sweep);

}  // namespace platoon::config
