#include "config/command.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/device_list.hpp"
#include "config/error.hpp"
#include "config/messages.hpp"
#include "config/options.hpp"
#include "config/unknown_option.hpp"

namespace platoon::config {
namespace {

// The stem of the script, or the module, that an interpreter is asked to run; or nothing.
std::string script_name(const std::vector<std::string>& arguments) {
  for (auto argument = arguments.begin(); argument != arguments.end(); ++argument) {
    if (!argument->starts_with('-')) {
      const std::string name = base_name(*argument);
      return name.substr(0, name.rfind('.'));
    }
    if (argument->starts_with("--")) continue;
    const char letter = argument->back();
    if (letter == 'c' || argument + 1 == arguments.end()) break;
    if (letter == 'm') return argument[1];
    if (letter == 'W' || letter == 'X' || letter == 'o') ++argument;  // these take a value
  }
  return "";
}

// In `-e A=1 B=2`, B=2 is an operand. Its value may be a secret, so the message leaves it out.
void check_not_assignment(const std::string& operand) {
  const std::size_t equals = operand.find('=');
  if (equals == std::string::npos) return;
  throw Error(
      fmt::format("{} follows no option; give each variable an -e of its own, and the workers' "
                  "arguments with -w or after -- PROGRAM",
                  quote(operand.substr(0, equals + 1) + "...")));
}

void check_experiment(const std::string& name) {
  check_not_assignment(name);
  for (const std::string_view suffix : {"_worker.py", "_controller.py"}) {
    if (name.ends_with(suffix)) {
      throw Error(fmt::format("{} is a file of an experiment; in its folder, name it as {}",
                              quote(name),
                              quote(base_name(name.substr(0, name.size() - suffix.size())))));
    }
  }
  if (is_named_like_a_program(name)) {
    throw Error(fmt::format(
        "{} is not the name of an experiment in this folder; to run a program, put -- before it: "
        "platoon run [options] -- {}{} ...",
        quote(name), name.ends_with(".py") ? "python3 " : "", printable(name)));
  }
  if (!is_job_name(name)) throw Error(fmt::format("{} cannot name an experiment", quote(name)));
}

[[noreturn]] void reject_extra_operands(const std::vector<std::string>& operands) {
  const std::vector<std::string> extra(operands.begin() + 1, operands.end());
  if (parse_device(extra.front())) {
    throw Error(fmt::format("devices follow -D: platoon run {} -D {}", operands.front(),
                            printable(join(extra, " "))));
  }
  throw Error(fmt::format(
      "unexpected {} after the experiment {}; give the workers' arguments with -w, or put -- "
      "before a program{}",
      quote(extra.front()), quote(operands.front()), non_ascii_note(extra.front())));
}

[[noreturn]] void reject_missing_command(const CommandLine& line) {
  if (line.end_of_list && !parse_device(line.end_of_list->text)) {
    throw Error(fmt::format(
        "nothing to run: {} was read as part of {}; if it is an experiment, put it before the "
        "options, and if a program, put -- before it",
        quote(line.end_of_list->text), line.end_of_list->flag));
  }
  throw Error("nothing to run; name an EXPERIMENT, or give -- PROGRAM [ARG...]; see --help");
}

}  // namespace

bool is_interpreter(std::string_view name) {
  name = name.substr(0, name.find_last_not_of("0123456789.") + 1);  // python3.11
  constexpr std::string_view kNames[] = {"python", "pypy", "bash",    "sh",
                                         "zsh",    "perl", "Rscript", "julia"};
  return std::find(std::begin(kNames), std::end(kNames), name) != std::end(kNames);
}

Command read_command(const CommandLine& line, bool may_be_empty) {
  // A forgotten -- is reported first, since it would explain the other mistakes.
  if (!line.operands.empty() && !line.after_dashes) check_experiment(line.operands.front());
  for (const std::string& operand : line.operands) check_not_assignment(operand);
  if (!line.unknown_option.empty()) {
    if (option_spelled(line.unknown_option, sweep_options()) != nullptr) {
      throw Error(line.unknown_option + " is an option of `platoon sweep`");
    }
    reject_option(line.unknown_option, options(),
                  "see --help, and give the workers' own options with -w or after -- PROGRAM");
  }

  Command command;
  if (line.after_dashes) {
    const std::vector<std::string>& words = *line.after_dashes;
    if (!line.operands.empty()) {
      throw Error(fmt::format(
          "{} stands before --; run either an experiment, with its arguments in -w, or a program",
          quote(line.operands.front())));
    }
    if (words.empty() || words.front().empty()) throw Error("-- needs a program after it");
    if (const std::size_t mark = words.front().find_first_of("=/");
        mark != std::string::npos && words.front()[mark] == '=') {
      throw Error(fmt::format("{} is not a program; give variables before --, as -e NAME=VALUE",
                              quote(words.front().substr(0, mark + 1) + "...")));
    }
    command.program = words.front();
    command.arguments.assign(words.begin() + 1, words.end());
  } else if (!line.operands.empty()) {
    if (line.operands.size() > 1) reject_extra_operands(line.operands);
    command.experiment = line.operands.front();
  } else if (!may_be_empty) {
    reject_missing_command(line);
  }
  for (const Word& text : line.values("worker-args")) {
    for (std::string& word : split_arguments(text)) command.arguments.push_back(std::move(word));
  }
  for (const Word& program : line.values("controller")) command.controller = program.text;
  for (const Word& text : line.values("controller-args")) {
    for (std::string& word : split_arguments(text))
      command.controller_arguments.push_back(std::move(word));
  }
  return command;
}

bool is_named_like_a_program(const std::string& word) {
  return word.ends_with(".py") || word.ends_with(".sh") || is_interpreter(word) ||
         base_name(word) != word;
}

std::string default_name(const Command& command) {
  const std::string program = base_name(command.program);
  const std::string script = is_interpreter(program) ? script_name(command.arguments) : "";
  for (const std::string& name : {command.experiment, script, program}) {
    if (is_job_name(name)) return name;
  }
  return "job";
}

}  // namespace platoon::config
