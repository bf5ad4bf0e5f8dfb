#include "config/options.hpp"

#include <algorithm>
#include <filesystem>

#include <fmt/format.h>

#include "base/interfaces.hpp"
#include "base/text.hpp"
#include "config/context.hpp"
#include "config/limits.hpp"
#include "config/messages.hpp"

namespace platoon::config {
namespace {

std::string as_text(const Word& word, const LaunchContext&) { return word.text; }

std::string as_job_name(const Word& word, const LaunchContext&) {
  if (!is_job_name(word.text)) {
    reject(word, fmt::format("cannot name a folder; use up to {} bytes, with no / and no control "
                             "character",
                             kMaxNameBytes));
  }
  return word.text;
}

std::string as_path_on_each_host(const Word& word, const LaunchContext& context) {
  return starts_at_home(word) ? word.text : local_path(word, context);
}

// Seconds, or numbers with units from the largest to the smallest. 1h30 is refused, since its 30
// could be minutes or seconds.
std::optional<Seconds> parse_duration(std::string_view text) {
  if (const auto seconds = parse_number<double>(text)) return Seconds(*seconds);
  constexpr std::pair<char, int> kUnits[] = {{'d', 86400}, {'h', 3600}, {'m', 60}, {'s', 1}};
  std::optional<Seconds> total;
  for (const auto& [unit, seconds] : kUnits) {
    const std::size_t end = text.find(unit);
    if (end == std::string_view::npos) continue;
    const double count = parse_number<double>(trim(text.substr(0, end))).value_or(-1);
    if (count < 0) return std::nullopt;
    total = total.value_or(Seconds::zero()) + Seconds(count * seconds);
    text.remove_prefix(end + 1);
  }
  return text.empty() ? total : std::nullopt;
}

Seconds as_delay(const Word& word, const LaunchContext&) {
  const double seconds = parse_duration(to_lower(word.text)).value_or(Seconds(-1)).count();
  if (seconds >= 0 && seconds <= Seconds(std::chrono::days(kMaxDays)).count()) {
    return Seconds(seconds);
  }
  reject(word,
         fmt::format("is not a time; give seconds, or units as in 10m, 1h30m or 2d, up to {}d",
                     kMaxDays));
}

Seconds as_timeout(const Word& word, const LaunchContext& context) {
  const Seconds timeout = as_delay(word, context);
  if (timeout == Seconds::zero()) reject(word, "would expire at once; give more than 0 seconds");
  return timeout;
}

bool is_off(const Word& word) { return to_lower(word.text) == "none"; }

// For an option whose default is also written `none`.
template <auto parse>
auto or_none(const Word& word, const LaunchContext& context) {
  return is_off(word) ? decltype(parse(word, context)){} : parse(word, context);
}

int as_gpu_count(const Word& word, const LaunchContext&) {
  const int count = parse_number<int>(word.text).value_or(-1);
  if (count < 0 || count > kMaxWorkers) {
    reject(word, fmt::format("is not a count of GPUs up to {}; to name GPUs, use -D", kMaxWorkers));
  }
  return count;
}

std::optional<std::string> as_arguments(const Word& word, const LaunchContext&) {
  split_arguments(word);  // throws for an open quote
  return word.text;
}

int as_count(const Word& word, const LaunchContext&) { return parse_count(word); }
RankSet as_ranks(const Word& word, const LaunchContext&) { return RankSet(word); }
std::optional<int> as_rank(const Word& word, const LaunchContext&) { return parse_rank(word); }

bool as_switch(const Word& word, const LaunchContext&) { return parse_switch(word); }

constexpr std::string_view kBindings[] = {"auto", "none"};
constexpr std::string_view kGpuPaths[] = {"auto", "ipc", "ipc-cpu", "nccl"};
constexpr std::string_view kFrameworks[] = {"auto",    "none",  "jax",    "tensorflow",
                                            "horovod", "mpich", "openmpi"};

template <const auto& choices>
std::string as_one_of(const Word& word, const LaunchContext&) {
  std::string choice = to_lower(word.text);
  if (std::ranges::count(choices, choice) == 0) {
    reject(word, fmt::format("is not one of {}", fmt::join(choices, ", ")));
  }
  return choice;
}

std::string as_accelerator(const Word& word, const LaunchContext&) {
  if (word.text.size() > kMaxNameBytes || !is_name(word.text, "-_. /()") ||
      !is_name(word.text.substr(0, 1), "")) {
    reject(word, "is not a type of GPU; give one, such as H100, A100-80G or AMD-Instinct-MI210");
  }
  return to_lower(word.text) == "any" ? "" : word.text;
}

std::string as_modules(const Word& word, const LaunchContext&) {
  std::vector<std::string> modules = split(word.text, ',');
  for (std::string& module : modules) {
    module = std::string(trim(module));
    if (module.empty() || !is_name(module, "_."))
      reject(word, "is not a list of Python modules; give one such as torch,transformers");
  }
  return join(modules, ",");
}

std::string as_image(const Word& word, const LaunchContext&) {
  if (word.text.empty() || word.text.starts_with('-')) {
    reject(word, "is not an image; give one such as nvcr.io/nvidia/pytorch:25.01-py3, or a file");
  }
  starts_at_home(word);  // throws for another user's
  return word.text;
}

std::string as_remote_shell(const Word& word, const LaunchContext&) {
  if (split_arguments(word).size() < 2 || word.text.find("{host}") == std::string::npos) {
    reject(word, "must be a command with {host} where the host's name goes, as in 'rsh {host}'");
  }
  return word.text;
}

std::string as_network(const Word& word, const LaunchContext&) {
  constexpr std::size_t kMaxInterfaceBytes = 15;
  // A bare address is a subnet that lacks its /length, and must not pass for an interface's name.
  const bool is_interface = word.text.size() <= kMaxInterfaceBytes && is_name(word.text, "-_.:") &&
                            !parse_subnet(word.text + "/0");
  if (!is_interface && !parse_subnet(word.text)) {
    reject(word, "is neither one interface, such as ib0, nor a subnet, such as 10.0.0.0/24");
  }
  return word.text;
}

PortRange as_ports(const Word& word, const LaunchContext&) {
  const std::vector<std::string> ends = split(word.text, '-');
  const PortRange range{parse_number<int>(trim(ends.front())).value_or(0),
                        parse_number<int>(trim(ends.back())).value_or(0)};
  if (ends.size() != 2 || range.low < 1 || range.low > range.high || range.high > 65535) {
    reject(word, "is not a range of ports; give LOW-HIGH within 1 to 65535, such as 50000-50100");
  }
  return range;
}

PlanField::Value shown(PortRange range) {
  return range.low == 0 ? "" : fmt::format("{}-{}", range.low, range.high);
}
PlanField::Value shown(const RankSet& ranks) { return ranks.describe(); }
PlanField::Value shown(std::optional<int> rank) { return rank ? PlanField::Value(*rank) : ""; }
PlanField::Value shown(bool is_on) { return is_on; }
PlanField::Value shown(int count) { return count; }
PlanField::Value shown(const std::string& text) { return text; }
PlanField::Value shown(const std::optional<std::string>& text) { return text.value_or("none"); }
PlanField::Value shown(const std::vector<std::string>& list) { return join(list, ", "); }
PlanField::Value shown(Seconds seconds) { return seconds.count(); }

template <auto member>
Setting<PlanField::Value> show_member(const Plan& plan) {
  return {shown((plan.*member).value), (plan.*member).source};
}

template <auto member, auto parse>
constexpr PlanField field() {
  return {[](const Word& word, const LaunchContext& context, Plan& plan) {
            plan.*member = {parse(word, context), word.source};
          },
          show_member<member>};
}

// Each word adds an entry, and `none` drops those before it.
template <auto member, auto parse>
constexpr PlanField list_field() {
  return {[](const Word& word, const LaunchContext& context, Plan& plan) {
            auto& [list, source] = plan.*member;
            is_off(word) ? list.clear() : list.push_back(parse(word, context));
            source = word.source;
          },
          show_member<member>};
}

using enum Option::Takes;
using enum Option::Scope;

// A row with a field is all that an option needs to be read from every layer, shown by a dry
// run, completed by the shells, and listed by --help and the manual.
constexpr std::size_t kSweepOptions = 3;  // the first rows
constexpr Option kOptions[] = {
    {"each", 0, one_each, once, "NAME=V,V", "One run for each value, in place of {NAME}"},
    {"table", 0, one, once, "FILE", "One run for each row of this CSV file"},
    {"max-parallel", 0, one, once, "N", "Run at most this many at a time (no limit)"},
    {"hosts", 'H', list, lasting, "HOST...", "As in a,b or user@a:4 or n[01-16] (this host)"},
    {"hostfile", 0, one, lasting, "FILE", "Hosts from an MPI, Horovod or PBS hostfile"},
    {"exclude", 0, list, lasting, "HOST...", "Leave these hosts out"},
    {"devices", 'D', list, once, "DEVICE...", "One worker each: cuda0, cuda[0-3] (every GPU)"},
    {"per-host", 'n', one, lasting, "N", "Use the first N devices of each host"},
    {"gpus", 0, one, lasting, "N", "N workers on any N free GPUs of the hosts (off)",
     field<&Plan::gpus, or_none<as_gpu_count>>()},
    {"cpu", 0, nothing, lasting, "", "Workers take no GPU"},
    {"accelerator", 0, one, lasting, "TYPE", "Only GPUs of this type: T4, A100-80G (any)",
     field<&Plan::accelerator, as_accelerator>()},
    {"free", 0, nothing, lasting, "", "Only GPUs that nobody else is using",
     field<&Plan::free, as_switch>()},
    {"wait", 0, nothing, lasting, "", "Queue until the GPUs are free",
     field<&Plan::wait, as_switch>()},
    {"after", 0, one, once, "JOB", "Queue until that job has succeeded",
     field<&Plan::after, as_text>()},
    {"slurm", 0, arguments, lasting, "ARGS", "submit and sweep call sbatch, with these (none)",
     field<&Plan::slurm, or_none<as_arguments>>()},
    {"isolate-devices", 0, nothing, lasting, "", "Each worker sees its own GPU alone",
     field<&Plan::isolate_devices, as_switch>()},
    {"bind", 0, one, lasting, "auto|none", "Bind workers to the cores near their GPU (auto)",
     field<&Plan::bind, as_one_of<kBindings>>(), kBindings},
    {"gpu-path", 0, one, lasting, "WAY", "GPU collectives in a host: ipc, ipc-cpu or nccl (auto)",
     field<&Plan::gpu_path, as_one_of<kGpuPaths>>(), kGpuPaths},
    {"worker-args", 'w', arguments, once, "ARGS", "The workers' arguments, as one string"},
    {"controller", 0, one, once, "PROGRAM", "Your controller (EXPERIMENT_controller)"},
    {"controller-args", 'c', arguments, once, "ARGS", "The controller's arguments, as one string"},
    {"env", 'e', one_each, once, "NAME=VALUE", "Set a variable for the workers; repeatable"},
    {"python", 0, one, lasting, "PROGRAM", "What runs EXPERIMENT_worker.py (python3)",
     field<&Plan::python, as_text>()},
    {"framework", 0, one, lasting, "NAME", "jax, tensorflow, horovod, mpich, openmpi, none (auto)",
     field<&Plan::framework, as_one_of<kFrameworks>>(), kFrameworks},
    {"workdir", 0, one, lasting, "DIR", "The workers' folder on each host (this one)",
     field<&Plan::workdir, as_path_on_each_host>()},
    {"sync", 0, nothing, lasting, "", "Copy this folder to each host's workdir",
     field<&Plan::sync, as_switch>()},
    {"snapshot", 0, nothing, lasting, "", "Run the code as it is now, from a private copy",
     field<&Plan::snapshot, as_switch>()},
    {"ship-env", 0, nothing, lasting, "", "Bring the active Python environment to the hosts",
     field<&Plan::ship_env, as_switch>()},
    {"container", 0, one, lasting, "IMAGE", "Run the workers in this image (none)",
     field<&Plan::container, or_none<as_image>>()},
    {"container-args", 0, arguments, lasting, "ARGS", "Further arguments for its runtime (none)",
     field<&Plan::container_args, or_none<as_arguments>>()},
    {"fetch", 0, one_each, lasting, "PATH", "Copy this back after each attempt; repeatable (none)",
     list_field<&Plan::fetch, parse_result_path>()},
    {"rsh", 0, one, lasting, "COMMAND", "Reach hosts with this, as in 'rsh {host}' (SSH)",
     field<&Plan::rsh, as_remote_shell>()},
    {"network", 0, one, lasting, "NAME|CIDR", "The workers' interface or subnet (the fastest)",
     field<&Plan::network, as_network>()},
    {"ports", 0, one, lasting, "LOW-HIGH", "The ports that Platoon may listen on",
     field<&Plan::ports, as_ports>()},
    {"grace", 0, one, lasting, "DURATION", "From SIGTERM to SIGKILL in a stop (10)",
     field<&Plan::grace, as_delay>()},
    {"host-timeout", 0, one, lasting, "DURATION", "Silence after which a host is lost (20)",
     field<&Plan::host_timeout, as_timeout>()},
    {"stall-timeout", 0, one, lasting, "DURATION", "No progress after which the job is hung (off)",
     field<&Plan::stall_timeout, as_delay>()},
    {"time-limit", 0, one, lasting, "DURATION", "Stop the job once it has run this long (off)",
     field<&Plan::time_limit, or_none<as_delay>>()},
    {"max-restarts", 0, one, lasting, "N", "Restart all workers after a failure (0)",
     field<&Plan::max_restarts, as_count>()},
    {"spares", 0, one, lasting, "N", "Keep the last N hosts to replace lost ones (0)",
     field<&Plan::spares, as_count>()},
    {"min-hosts", 0, one, lasting, "N", "Go on with as few hosts as this (all)",
     field<&Plan::min_hosts, as_count>()},
    {"health-check", 0, one, lasting, "COMMAND", "Leave out a host on which this fails (none)",
     field<&Plan::health_check, or_none<as_text>>()},
    {"preload", 0, one, lasting, "MODULE,...", "Import these ahead of restarts and runs (none)",
     field<&Plan::preload, or_none<as_modules>>()},
    {"linger", 0, one, lasting, "DURATION", "Keep the connections for the next launch (off)",
     field<&Plan::linger, or_none<as_delay>>()},
    {"notify", 0, one, lasting, "COMMAND", "Run this at an end, a restart or a hang (none)",
     field<&Plan::notify, or_none<as_text>>()},
    {"name", 0, one, once, "NAME", "The job's name (the experiment or program)",
     field<&Plan::name, as_job_name>()},
    {"log-dir", 0, one, lasting, "DIR", "Where logs go (PLATOON_LOGS)",
     field<&Plan::log_dir, local_path>()},
    {"show", 0, one, lasting, "RANKS", "Print the output of these ranks, as in 0,4-7 (all)",
     field<&Plan::show, as_ranks>()},
    {"quiet", 'q', nothing, lasting, "", "Print only warnings, failures and what --show names",
     field<&Plan::quiet, as_switch>()},
    {"timestamps", 0, nothing, lasting, "", "Print the time before each line",
     field<&Plan::timestamps, as_switch>()},
    {"stdin", 0, one, once, "RANK", "Give standard input to this rank, as for pdb",
     field<&Plan::input_rank, as_rank>()},
    {"detach", 0, nothing, once, "", "Return once running; the job outlives logout",
     field<&Plan::detach, as_switch>()},
    {"dry-run", 0, nothing, once, "", "Print the plan and its sources; start nothing"},
    {"json", 0, nothing, once, "", "With --dry-run, print JSON"},
    {"help", 'h', nothing, once, "", "Print a short help"},
    {"version", 0, nothing, once, "", "Print the version"},
};

}  // namespace

std::string Option::variable_name() const {
  std::string text = "PLATOON_";
  for (const char c : name) text += c == '-' ? '_' : static_cast<char>(c - 'a' + 'A');
  return text;
}

OptionTable options() { return sweep_options().subspan(kSweepOptions); }
OptionTable sweep_options() { return kOptions; }

Environment without_outer_options(Environment environment) {
  for (const char* name :
       {"gpus", "wait", "slurm", "snapshot", "time-limit", "notify", "timestamps", "health-check",
        "preload", "linger", "ship-env", "container", "container-args", "fetch"}) {
    environment.erase(find_option(name)->variable_name());
  }
  return environment;
}

const Option* find_option(std::string_view name, OptionTable among) {
  for (const Option& option : among) {
    if (option.name == name) return &option;
  }
  return nullptr;
}

const Option* option_spelled(std::string_view flag, OptionTable among) {
  if (flag.starts_with("--")) return find_option(flag.substr(2), among);
  for (const Option& option : among) {
    if (flag.size() == 2 && flag[0] == '-' && flag[1] == option.letter) return &option;
  }
  return nullptr;
}

bool parse_switch(const Word& word) {
  const std::string text = to_lower(word.text);
  if (text == "1" || text == "yes" || text == "true" || text == "on") return true;
  if (text == "0" || text == "no" || text == "false" || text == "off") return false;
  reject(word, "is neither on nor off; write yes, no, true, false, on, off, 1 or 0");
}

int parse_count(const Word& word) {
  const int count = parse_number<int>(word.text).value_or(-1);
  if (count < 0) reject(word, "is not a count; give a whole number, such as 0 or 3");
  return count;
}

std::string parse_result_path(const Word& word, const LaunchContext& context) {
  namespace fs = std::filesystem;
  const bool is_at_home = starts_at_home(word);
  fs::path path = fs::path(is_at_home ? "." + word.text.substr(1) : word.text).lexically_normal();
  // The hosts' folder may have another path than this one.
  const fs::path full = fs::path(local_path(word, context)).lexically_normal();
  const fs::path within = full.lexically_relative(context.working_folder);
  const bool is_within = !within.empty() && *within.begin() != "..";
  if (is_within) path = within;
  if (!path.has_filename()) path = path.parent_path();
  if (path.empty() || path == "." || path == "/" || path.filename() == "..") {
    reject(word, "is a whole project or more; name the files or folders that the job writes");
  }
  return (is_at_home && !is_within         ? "~/"
          : path.native().starts_with('~') ? "./"
                                           : "") +
         path.native();
}

bool is_job_name(std::string_view name) {
  return !name.empty() && name != "." && name != ".." && name.size() <= kMaxNameBytes &&
         name.find('/') == std::string_view::npos && printable(name) == name;
}

}  // namespace platoon::config
