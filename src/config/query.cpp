#include "config/query.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "config/command_line.hpp"
#include "config/error.hpp"
#include "config/messages.hpp"
#include "config/unknown_option.hpp"

namespace platoon::config {
namespace {

using enum Option::Takes;
using enum Option::Scope;

constexpr Option kHelp{"help", 'h', nothing, once, "", "Print a short help"};
constexpr Option kRank{"rank", 0, one, once, "RANKS", "Only these ranks, as in 0,4-7"};
constexpr Option kJson{"json", 0, nothing, once, "", "Print JSON"};
constexpr Option kTimestamps{"timestamps", 0, nothing, once, "", "Print the time before each line"};

constexpr Option kPs[] = {
    {"all", 0, nothing, once, "", "List every known job, and every run of a sweep"},
    {"watch", 0, nothing, once, "", "Keep it up to date, until q or the job's end"},
    kJson,
    kHelp,
};
constexpr Option kLogs[] = {
    {"follow", 'f', nothing, once, "", "Go on printing until the job ends"},
    kRank,
    {"attempt", 0, one, once, "N", "This attempt, counted from 0 (the latest)"},
    {"tail", 0, one, once, "N", "Only the last N lines of each log (all)"},
    kTimestamps,
    {"json", 0, nothing, once, "", "Print each line as JSON, with its rank and time"},
    kHelp,
};
constexpr Option kWait[] = {kJson, kHelp};
constexpr Option kOnlyHelp[] = {kHelp};
constexpr Option kAttach[] = {kRank, kTimestamps, kHelp};
constexpr Option kStacks[] = {
    {"rank", 0, one, once, "RANKS", "Only these ranks, with every frame, as in 0,4-7"},
    {"native", 0, nothing, once, "", "Add the C and C++ frames of Python programs"},
    kJson,
    kHelp,
};
constexpr Option kReport[] = {
    {"output", 'o', one, once, "FILE", "Write it here (report.html, with the logs)"},
    {"json", 0, nothing, once, "", "Print the page's data as JSON instead"},
    kHelp,
};
constexpr Option kStop[] = {
    {"all", 0, nothing, once, "", "Stop all your running and queued jobs"},
    {"now", 0, nothing, once, "", "Kill the workers without waiting for the grace"},
    kHelp,
};

}  // namespace

OptionTable query_options(std::string_view command) {
  if (command == "ps") return kPs;
  if (command == "logs") return kLogs;
  if (command == "attach") return kAttach;
  if (command == "stacks") return kStacks;
  if (command == "report") return kReport;
  if (command == "wait") return kWait;
  if (command == "rerun" || command == "fetch") return kOnlyHelp;
  return kStop;
}

Query read_query(std::string_view command, const std::vector<std::string>& arguments) {
  const OptionTable known = query_options(command);
  CommandLine line = parse_command_line(arguments, known);
  if (!line.unknown_option.empty()) {
    reject_option(line.unknown_option, known, fmt::format("see `platoon {} --help`", command));
  }
  std::vector<std::string>& jobs = line.operands;
  if (line.after_dashes)
    jobs.insert(jobs.end(), line.after_dashes->begin(), line.after_dashes->end());
  std::vector<std::string> paths;
  if (command == "fetch") {
    if (jobs.size() < 2)
      throw Error("`platoon fetch` needs a job and a path, as in `platoon fetch latest results`");
    paths.assign(jobs.begin() + 1, jobs.end());
    jobs.resize(1);
  }
  const bool takes_several = command == "wait" || command == "rerun";
  if (takes_several && jobs.empty()) {
    throw Error(fmt::format("`platoon {}` needs a job; `platoon ps` lists them", command));
  }
  if (command == "stop" && line.has("all") && !jobs.empty()) {
    throw Error(fmt::format("--all means every job; leave it or {} out", quote(jobs[0])));
  }
  if (jobs.size() > 1 && !takes_several) {
    throw Error(fmt::format("unexpected {} after the job {}; `platoon {}` takes one job",
                            quote(jobs[1]), quote(jobs[0]), command));
  }
  // An empty argument is probably an unset shell variable, and must not select the latest job.
  if (std::ranges::any_of(jobs, &std::string::empty)) throw Error("the job's name or id is empty");

  Query query{.job = jobs.empty() ? "" : jobs.front(),
              .jobs = jobs,
              .paths = paths,
              .all = line.has("all"),
              .watch = line.has("watch"),
              .json = line.has("json"),
              .follow = line.has("follow"),
              .now = line.has("now"),
              .native = line.has("native"),
              .timestamps = line.has("timestamps")};
  for (const Word& word : line.values("output")) query.output = word.text;
  for (const Word& word : line.values("rank")) query.ranks = RankSet(word);
  for (const Word& word : line.values("attempt")) query.attempt = parse_count(word);
  for (const Word& word : line.values("tail")) query.tail = parse_count(word);
  return query;
}

}  // namespace platoon::config
