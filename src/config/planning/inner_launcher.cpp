#include "config/planning/inner_launcher.hpp"

#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>
#include <utility>

#include <fmt/core.h>

#include "base/fd.hpp"
#include "base/text.hpp"
#include "config/command.hpp"
#include "config/messages.hpp"
#include "config/shell_script.hpp"
#include "config/unknown_option.hpp"

namespace platoon::config {
namespace {

using Argv = std::vector<std::string>;

struct InnerLauncher {
  std::string_view names;  // of its programs and Python modules
  std::string_view subcommand;
  bool runs_python;  // it takes a script, and adds the interpreter
};

// Here and below, a string holds names that are separated by spaces.
constexpr InnerLauncher kInnerLaunchers[] = {
    {"torchrun torch.distributed.run torch.distributed.launch ft_launcher", "", true},
    {"accelerate", "launch", true},
    {"accelerate-launch accelerate.commands.launch", "", true},
    {"deepspeed deepspeed.launcher.runner deepspeed.launcher.launch", "", true},
    {"composer paddle.distributed.launch mlx.launch", "", true},
    {"fabric colossalai", "run", true},
    {"horovodrun orterun prterun oshrun srun jsrun aprun lrun ibrun", "", false},
    {"mpirun mpirun.openmpi mpirun.mpich mpiexec mpiexec.openmpi mpiexec.mpich mpiexec.hydra", "",
     false},
    {"flux", "run", false},
};

// Programs that run the rest of their command line.
constexpr std::string_view kWrappers =
    "env exec nohup time timeout nice numactl taskset stdbuf nsys uv poetry pdm pipenv pixi conda "
    "mamba micromamba singularity apptainer";

// The launchers' options, as bare_name gives them. One that is not listed takes one value.
constexpr std::string_view kInnerSwitches =
    "standalone no-python run-path use-env module multi-gpu cpu no-local-rank oversubscribe "
    "allow-run-as-root tag-output use-hwthread-cpus report-bindings label l unbuffered u pty "
    "exclusive exact overlap verbose v quiet q";
constexpr std::string_view kInnerPairs = "mca gmca prtemca pmixmca genv env";
constexpr std::string_view kCountsOnEachHost =
    "nproc-per-node nproc num-gpus devices npernode ppn ntasks-per-node";
constexpr std::string_view kCountsInAll = "n np num-proc num-processes ntasks";
constexpr std::string_view kCountsOfHosts = "nnodes num-nodes num-machines";

bool is_listed(std::string_view names, const std::string& name) {
  return std::ranges::count(split(names, ' '), name) > 0;
}

// A command that runs a launcher.
struct InnerLaunch {
  std::string launcher;
  std::map<std::string, std::string> options;
  Argv without_launcher;
  Argv arguments;  // the launcher's; empty if a wrapper or an assignment stands before it

  // The value of the first of these options that is given.
  std::string value_of(std::string_view names) const {
    for (const std::string& name : split(names, ' ')) {
      if (options.contains(name)) return options.at(name);
    }
    return "";
  }
};

bool is_script_or_interpreter(const std::string& word) {
  return word.ends_with(".py") || word.ends_with(".sh") || is_interpreter(base_name(word));
}

bool is_assignment(const std::string& word) {
  return word.find('=') != std::string::npos && is_name(word.substr(0, word.find('=')), "_");
}

// The value may be a secret.
std::string without_value(const std::string& assignment) {
  return assignment.substr(0, assignment.find('=')) + "=...";
}

// Reads the option at `at`, and returns the position after it and its values.
std::size_t read_inner_option(const Argv& words, std::size_t at, bool runs_python,
                              InnerLaunch& launch) {
  const std::string& word = words[at++];
  const bool has_attached_count = word.size() > 2 && is_digits(word.substr(2));  // as in -n4
  const std::size_t end = has_attached_count ? 2 : word.find('=');
  const std::string name = bare_name(word.substr(0, end));
  std::string& value = launch.options[name];
  if (end != std::string::npos) {
    value = word.substr(word[end] == '=' ? end + 1 : end);
    return at;
  }
  if (name.empty() || is_listed(kInnerSwitches, name) || (runs_python && name == "m")) return at;
  if (is_listed(kInnerPairs, name)) return at + 2;
  // An option that is not listed may still be a switch, so what can only be the program is kept.
  if (at + 1 >= words.size() || words[at].starts_with('-') || is_script_or_interpreter(words[at])) {
    return at;
  }
  value = words[at];
  return at + 1;
}

// The launcher's name is at `name_at`, and the part of the command that stands for it starts at
// `start`. Nothing if it is given no program, as with --version.
std::optional<InnerLaunch> read_launch(const Argv& words, std::size_t start, std::size_t name_at) {
  InnerLaunch launch{base_name(words[name_at])};
  const auto* inner = std::ranges::find_if(kInnerLaunchers, [&](const InnerLauncher& one) {
    return is_listed(one.names, launch.launcher);
  });
  if (inner == std::end(kInnerLaunchers)) return std::nullopt;
  std::size_t at = name_at + 1;
  if (!inner->subcommand.empty()) {
    if (at == words.size() || words[at] != inner->subcommand) return std::nullopt;
    launch.launcher += " " + words[at++];
  }
  // Scripts often keep the launcher's options in a variable.
  while (at < words.size() &&
         (words[at].starts_with('-') || (words[at].starts_with('$') && at + 1 < words.size() &&
                                         !is_script_or_interpreter(words[at])))) {
    at = words[at].starts_with('$') ? at + 1
                                    : read_inner_option(words, at, inner->runs_python, launch);
  }
  if (at >= words.size()) return std::nullopt;

  if (start == 0)
    launch.arguments.assign(words.begin() + static_cast<std::ptrdiff_t>(name_at) + 1, words.end());
  Argv& command = launch.without_launcher;
  for (std::size_t i = 0; i < start; ++i) {
    command.push_back(is_assignment(words[i]) ? without_value(words[i]) : words[i]);
  }
  if (inner->runs_python && !launch.options.contains("no-python")) {
    command.push_back(start < name_at ? words[start] : "python");
    if (launch.options.contains("m") || launch.options.contains("module"))
      command.emplace_back("-m");
  }
  command.insert(command.end(), words.begin() + static_cast<std::ptrdiff_t>(at), words.end());
  return launch;
}

// The position of the first word after the program at `at` that is not an option.
std::size_t first_operand(const Argv& words, std::size_t at) {
  for (++at; at < words.size() && words[at].starts_with('-'); ++at) {
    if (is_listed("-W -X -o -eo -euo -euxo", words[at])) ++at;
  }
  return at;
}

// The position of the program that the wrappers at the start of `words` run. Their own options are
// not known, so it is the first word that reads as a script, an interpreter or a launcher.
std::size_t skip_wrappers(const Argv& words) {
  std::size_t at = 0;
  while (at < words.size() && is_assignment(words[at])) ++at;
  if (at == words.size() || !is_listed(kWrappers, base_name(words[at]))) return at;
  for (++at; at < words.size() && !is_script_or_interpreter(words[at]); ++at) {
    // In `conda run -n deepspeed`, that is the name of an environment.
    const bool is_value =
        is_listed("-n --name -p --prefix -e --with --extra --group", words[at - 1]);
    if (!is_value && read_launch(words, at, at)) break;
  }
  return at;
}

std::optional<InnerLaunch> launch_in_command(const Argv& words) {
  const std::size_t at = skip_wrappers(words);
  if (at >= words.size()) return std::nullopt;
  // A script may call it $PYTHON.
  const bool is_python = to_lower(base_name(words[at])).find("python") != std::string::npos;
  if (!is_python) return read_launch(words, at, at);
  const std::size_t script = first_operand(words, at);
  return script < words.size() ? read_launch(words, at, script) : std::nullopt;
}

std::optional<InnerLaunch> launch_in_script(const std::string& text) {
  // A script may well choose between torchrun and plain Python by whether it has a rank.
  for (const Argv& words : unconditional_commands(text)) {
    if (auto launch = launch_in_command(words)) return launch;
  }
  return std::nullopt;
}

struct ShellScript {
  std::string name;  // as in a sentence
  std::string text;
};

std::optional<ShellScript> shell_script(const Argv& words, const Plan& plan,
                                        const LaunchContext& context) {
  namespace fs = std::filesystem;
  constexpr std::string_view kShells = "sh bash dash zsh";
  constexpr std::size_t kMaxScriptBytes = 65536;
  std::size_t at = skip_wrappers(words);
  const bool names_shell = at < words.size() && is_listed(kShells, base_name(words[at]));
  if (names_shell) at = first_operand(words, at);
  if (at >= words.size()) return std::nullopt;
  if (names_shell && words[at - 1].starts_with('-') && words[at - 1].ends_with('c')) {
    return ShellScript{"the shell's command", words[at]};
  }
  // A program in PATH is an installed one, and none of the user's to edit.
  if (!names_shell && words[at].find('/') == std::string::npos) return std::nullopt;
  const fs::path folder = plan.sync.value ? context.working_folder
                                          : expand_home(plan.workdir.value, context.environment);
  std::error_code absent;
  if (!fs::is_regular_file(folder / words[at], absent)) return std::nullopt;
  std::string text = read_file_or_empty(folder / words[at], kMaxScriptBytes);
  const std::string first_line = text.substr(0, text.find('\n'));
  if (!names_shell &&
      (!first_line.starts_with("#!") || first_line.find("sh") == std::string::npos)) {
    return std::nullopt;
  }
  return ShellScript{printable(words[at]), std::move(text)};
}

// A script's word may hold variables, which single quotes would keep from expanding.
std::string script_word(const std::string& word) {
  return word == "$@" || word.find(' ') != std::string::npos ? fmt::format("\"{}\"", word) : word;
}

bool has_one_worker(const Host& host) {
  return host.devices.value ? host.devices.value->size() == 1 : host.workers.value == 1;
}

// One launcher on each host makes one job, if they are told to meet.
bool makes_one_job(const InnerLaunch& launch, const Plan& plan) {
  if (!std::ranges::all_of(plan.hosts, has_one_worker)) return false;
  const std::string hosts = launch.value_of(kCountsOfHosts);
  return std::ssize(plan.hosts) - plan.spares.value == 1 ||
         (!hosts.empty() && hosts != "1" && !launch.options.contains("standalone"));
}

// Whether `platoon torchrun` can take the launcher's arguments as they are, on the plan's hosts.
bool suits_platoon_torchrun(const InnerLaunch& launch, const Plan& plan) {
  const std::string hosts = launch.value_of("nnodes");
  return is_listed("torchrun torch.distributed.run", launch.launcher) &&
         !launch.arguments.empty() && !launch.options.contains("node-rank") &&
         (hosts.empty() || parse_number<int>(hosts) == std::ssize(plan.hosts) - plan.spares.value);
}

std::string as_typed_options(const CommandLine& line) {
  std::string text;
  for (const Option& option : options()) {
    if (is_listed("dry-run json worker-args", std::string(option.name))) continue;
    const std::string flag =
        option.letter != 0 ? std::string{'-', option.letter} : fmt::format("--{}", option.name);
    for (const Word& value : line.values(option.name)) {
      if (option.takes == Option::Takes::nothing) {
        text += " " + value.flag;
      } else if (option.takes == Option::Takes::list &&
                 &value != &line.values(option.name).front()) {
        text += "," + shell_word(value.text);
      } else {
        const bool is_secret = option.name == "env";
        text += fmt::format(" {} {}", flag,
                            is_secret ? without_value(value.text) : shell_word(value.text));
      }
    }
  }
  return text;
}

// The user's options, with the launcher's count of workers for -n.
std::string options_for_one_job(const InnerLaunch& launch, const Plan& plan, CommandLine line) {
  const int hosts = static_cast<int>(plan.hosts.size()) - plan.spares.value;
  const int in_all = parse_number<int>(launch.value_of(kCountsInAll)).value_or(0);
  const int count = parse_number<int>(launch.value_of(kCountsOnEachHost))
                        .value_or(in_all % hosts == 0 ? in_all / hosts : 0);
  if (count > 0 && !line.has("devices")) line.flags["per-host"] = {{std::to_string(count)}};
  return as_typed_options(line);
}

// The command that makes one job of the user's.
std::string command_for_one_job(InnerLaunch launch, const Plan& plan, CommandLine line) {
  const bool is_torchrun = suits_platoon_torchrun(launch, plan);
  Argv& words = is_torchrun ? launch.arguments : launch.without_launcher;
  std::ranges::transform(words, words.begin(), shell_word);
  if (!is_torchrun) {
    return fmt::format("platoon run{} -- {}", options_for_one_job(launch, plan, line),
                       join(words, " "));
  }
  if (launch.options.contains("nproc-per-node")) line.flags.erase("per-host");
  return fmt::format("platoon torchrun{} {}", as_typed_options(line), join(words, " "));
}

}  // namespace

void check_inner_launcher(const Plan& plan, const CommandLine& line, const LaunchContext& context,
                          const Warn& warn) {
  const Command& command = plan.command;
  if (command.program.empty() && command.experiment.empty()) return;
  Argv words{command.program.empty() ? "./" + command.experiment + "_worker" : command.program};
  words.insert(words.end(), command.arguments.begin(), command.arguments.end());

  std::optional<InnerLaunch> launch = launch_in_command(words);
  const std::optional<ShellScript> script =
      launch ? std::nullopt : shell_script(words, plan, context);
  if (script) launch = launch_in_script(script->text);
  if (!launch || makes_one_job(*launch, plan)) return;

  Argv right = launch->without_launcher;
  std::ranges::transform(right, right.begin(), script_word);
  const std::string advice =
      script ? fmt::format("in {}, write in its place: {}", script->name, join(right, " "))
             : "Platoon takes its place: " + command_for_one_job(*launch, plan, line);
  warn(printable(fmt::format("each worker will run its own {}, and so a separate job; {}",
                             launch->launcher, advice)));
}

}  // namespace platoon::config
