// `platoon bench`: checks its options, and runs the benchmark as a job.

#include <algorithm>

#include <fmt/core.h>

#include "config/command_line.hpp"
#include "config/error.hpp"
#include "config/help/bench_options.hpp"
#include "config/help/screens.hpp"
#include "config/messages.hpp"
#include "config/unknown_option.hpp"
#include "launcher/commands/commands.hpp"
#include "launcher/commands/common.hpp"
#include "launcher/installation.hpp"

namespace platoon::launcher {
namespace {

using Arguments = std::vector<std::string>;

[[noreturn]] void reject_misplaced(std::string_view flag, std::string_view place) {
  throw config::Error(
      fmt::format("{} goes {} --: platoon bench [run's options] [-- options]", flag, place));
}

// Rejects a mistyped option here, before it costs a login to every host.
void check_options(const Arguments& of_launch, const Arguments& of_bench) {
  using namespace config;
  constexpr std::string_view kAdvice = "see `platoon bench --help`";
  const CommandLine launch = parse_command_line(of_launch);
  if (launch.has("json") && !launch.has("dry-run")) reject_misplaced("--json", "after");
  if (const std::string& flag = launch.unknown_option; !flag.empty()) {
    if (option_spelled(flag, bench_options()) != nullptr) reject_misplaced(flag, "after");
    reject_option(flag, options(), kAdvice);
  }
  const CommandLine bench = parse_command_line(of_bench, bench_options());
  if (const std::string& flag = bench.unknown_option; !flag.empty()) {
    if (option_spelled(flag, options()) != nullptr) reject_misplaced(flag, "before");
    reject_option(flag, bench_options(), kAdvice);
  }
  for (const CommandLine* line : {&launch, &bench}) {
    if (line->operands.empty()) continue;
    const std::string& word = line->operands.front();
    throw Error(
        fmt::format("{} follows no option; {}", quote(word.substr(0, word.find('='))), kAdvice));
  }
}

}  // namespace

// The benchmark runs as an ordinary job, whose program is platoon-bench.
int bench_command(const Arguments& arguments) {
  const auto dashes = std::ranges::find(arguments, "--");
  Arguments launch(arguments.begin(), dashes);
  const Arguments own(dashes == arguments.end() ? dashes : dashes + 1, arguments.end());
  if (asks_for_help(launch) || asks_for_help(own)) return print(config::short_help("bench"));
  check_options(launch, own);
  launch.insert(launch.end(), {"--", helper_path("platoon-bench")});
  launch.insert(launch.end(), own.begin(), own.end());
  return run_command(launch);
}

}  // namespace platoon::launcher
