#include "config/torchrun/torchrun_values.hpp"

#include <algorithm>
#include <limits>
#include <optional>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/error.hpp"
#include "config/limits.hpp"

namespace platoon::config {
namespace {

using WorkerPer = TorchrunSettings::WorkerPer;

// Options of which only some values can do without torchrun's agent.
struct LimitedOption {
  std::string_view name;
  std::string_view accepted;  // separated by spaces
  std::string_view refusal;
};

constexpr std::string_view kNoFilters =
    "cannot be copied to a file of its own; the logs have every line, so use `platoon logs | grep`";

constexpr LimitedOption kLimitedOptions[] = {
    {"start-method", "spawn fork forkserver", "is not one of spawn, fork, forkserver"},
    {"numa-binding", "node",
     "is not a binding that Platoon has; give node, for the cores near each worker's GPU"},
    {"event-log-handler", "null console",
     "is a plug-in for torchrun's agent; read events.jsonl in the job's logs, or use --notify"},
    {"logs-specs", "default",
     "is a plug-in for torchrun's agent; leave it out, and name the folder with --log-dir"},
    {"duplicate-stdout-filters", "", kNoFilters},
    {"duplicate-stderr-filters", "", kNoFilters},
    {"print-completion", "",
     "gets no script here; Platoon's own completion covers this command, and `platoon help "
     "platoon` says how to load it"},
};

void check_needless_options(const TorchrunLine& line) {
  for (const auto& [name, accepted, refusal] : kLimitedOptions) {
    const Word* word = line.find_text(name);
    if (word != nullptr && std::ranges::count(split(accepted, ' '), word->text) == 0)
      reject(*word, refusal);
  }
  for (const char* name : {"monitor-interval", "exit-barrier-timeout"}) {
    const Word* word = line.find(name);
    if (word != nullptr && !parse_number<double>(trim(word->text)))
      reject(*word, "is not a number of seconds");
  }
  const Word* signals = line.find_text("signals-to-handle");
  if (signals == nullptr) return;
  const std::vector<std::string> handled =
      split("SIGTERM SIGINT SIGHUP SIGQUIT SIGUSR1 SIGUSR2", ' ');
  for (const std::string& name : split(signals->text, ',')) {
    if (std::ranges::count(handled, trim(name)) > 0) continue;
    reject({name, signals->source, signals->flag},
           fmt::format("is not passed on to workers; use one of {}", join(handled, ", ")));
  }
}

// Nothing for a number.
std::optional<WorkerPer> worker_kind(const Word& count) {
  if (count.text == "gpu" || count.text == "xpu") return WorkerPer::gpu;
  if (count.text == "cpu") return WorkerPer::cpu;
  if (count.text == "auto") return WorkerPer::gpu_or_cpu;
  if (count.text.find_first_not_of("0123456789+- ") == std::string::npos) return std::nullopt;
  reject(count, "is not a count of workers; give a number, gpu, xpu, cpu or auto");
}

// Null if it is not given, or if an option of Platoon's outranks it.
const Word* count_of_workers(const TorchrunLine& line) {
  const Word* count = line.find("nproc-per-node");
  const bool is_variable = count != nullptr && count->flag.empty();
  const bool is_outranked =
      line.platoon.has("per-host") ||
      (is_variable && (line.platoon.has("devices") || line.platoon.has("gpus")));
  return is_outranked ? nullptr : count;
}

StreamChoice parse_streams(const Word* word) {
  StreamChoice choice;
  if (word == nullptr) return choice;
  for (const std::string& entry : split(word->text, ',')) {
    const std::vector<std::string> parts = split(entry, ':');
    const int rank = parse_number<int>(parts.front()).value_or(-1);
    const int streams = parse_number<int>(parts.back()).value_or(-1);
    const bool is_for_all = parts.size() == 1 && entry == word->text;
    if ((!is_for_all && parts.size() != 2) || rank < 0 || streams < 0 || streams > 3) {
      reject(*word,
             "is not a choice of streams; give 1 for output, 2 for errors, 3 for both or 0, or one "
             "for each local rank as in 0:1,1:2");
    }
    (is_for_all ? choice.of_all : choice.by_local_rank[rank]) = streams;
  }
  return choice;
}

Word normalised(const Word& number, int least, int most) {
  return {std::to_string(parse_whole(number, least, most)), number.source, number.flag};
}

}  // namespace

bool runs_python(const TorchrunLine& line) {
  if (line.is_on("run-path") || !line.is_on("no-python")) return true;
  if (!line.is_on("module")) return false;
  throw Error(fmt::format("{} and {} contradict each other; keep one",
                          line.find("no-python")->where(), line.find("module")->where()));
}

CommandLine as_run_line(const TorchrunLine& line, const LaunchContext& context) {
  constexpr int kAny = std::numeric_limits<int>::max();
  CommandLine run = line.platoon;
  if (run.has("help") || run.has("version")) return run;
  check_needless_options(line);
  const auto set = [&run](std::string_view name, const Word& word) {
    run.flags.insert({name, {word}});
  };
  if (const Word* count = count_of_workers(line); count != nullptr && !worker_kind(*count))
    set("per-host", normalised(*count, 1, kMaxWorkersPerHost));
  if (const Word* count = line.find("max-restarts"))
    set("max-restarts", normalised(*count, 0, kAny));
  // Platoon always keeps logs.
  if (const Word* folder = line.find_text("log-dir"); folder && folder->text != "/dev/null")
    set("log-dir", *folder);
  const char* timeout = "TORCH_ELASTIC_SHUTDOWN_TIMEOUT";
  if (const Word* seconds = line.find("shutdown-timeout")) {
    set("grace", normalised(*seconds, 0, kAny));
  } else if (const Word inherited{variable(context, timeout), timeout}; !inherited.text.empty()) {
    set("grace", normalised(inherited, 0, kAny));
  }
  if (const Word* binding = line.find_text("numa-binding"))
    set("bind", {"auto", binding->source, binding->flag});
  if (line.is_on("virtual-local-rank")) {
    const Word& given = line.values.at("virtual-local-rank");
    set("isolate-devices", {"yes", given.source, given.flag});
  }

  if (line.script.empty()) {
    if (run.has("dry-run")) return run;
    throw Error("nothing to run; give platoon torchrun [options] SCRIPT [ARG...]; see --help");
  }
  std::vector<std::string>& command = run.after_dashes.emplace();
  if (runs_python(line)) command = {"python3", "-u"};
  if (line.is_on("module") && !line.is_on("run-path")) command.emplace_back("-m");
  command.insert(command.end(), line.script.begin(), line.script.end());
  return run;
}

TorchrunSettings read_torchrun_settings(const TorchrunLine& line) {
  TorchrunSettings settings{.has_virtual_local_rank = line.is_on("virtual-local-rank"),
                            .redirects = parse_streams(line.find("redirects")),
                            .tee = parse_streams(line.find("tee"))};
  if (const Word* count = count_of_workers(line))
    settings.worker_per = worker_kind(*count).value_or(WorkerPer::gpu_or_cpu);
  if (const Word* role = line.find("role")) settings.role = role->text;
  if (const Word* ranks = line.find_text("local-ranks-filter")) {
    for (const std::string& rank : split(ranks->text, ',')) {
      settings.shown_local_ranks.push_back(
          parse_whole({rank, ranks->source, ranks->flag}, 0, std::numeric_limits<int>::max()));
    }
  }
  return settings;
}

}  // namespace platoon::config
