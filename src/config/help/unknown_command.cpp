#include "config/help/unknown_command.hpp"

#include <unistd.h>

#include <algorithm>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/command.hpp"
#include "config/error.hpp"
#include "config/help/pages.hpp"
#include "config/messages.hpp"
#include "config/unknown_option.hpp"

namespace platoon::config {
namespace {

constexpr std::pair<std::string_view, std::string_view> kSynonyms[] = {
    {"launch start exec", "run"},
    {"check diagnose", "doctor"},
    {"benchmark perf", "bench"},
    {"enqueue add sbatch", "submit"},
    {"array grid multirun", "sweep"},
    {"gpu devices smi", "gpus"},
    {"resume retry restart", "rerun"},
    {"status list ls jobs top info show queue watch", "ps"},
    {"log tail cat output", "logs"},
    {"stack trace traceback backtrace bt where hang", "stacks"},
    {"html summary history", "report"},
    {"follow fg", "attach"},
    {"kill cancel abort terminate down rm", "stop"},
    {"download pull get results", "fetch"},
    {"cache env environments", "envs"},
    {"man usage", "help"},
    {"version", "--version"},
};

// What the user probably meant by an option in the place of a command. The option's value and all
// that follows are left out, since they may be secret.
std::string command_with_option(const std::string& typed) {
  const std::string flag = typed.substr(0, typed.find('='));
  if (flag == "-v" || flag == "-V") return "--version";
  const std::string own = nearest(bare_name(flag), {"help", "version"});
  if (!own.empty()) return "--" + own;
  for (const Page& page : pages()) {
    if (page.is_command && option_spelled(flag, page.options) != nullptr) {
      return fmt::format("{} {} ...", page.name, flag);
    }
  }
  return fmt::format("run {} ...", printable(flag));
}

std::string command_meant(const std::string& typed, const std::vector<std::string>& commands) {
  for (const auto& [synonyms, command] : kSynonyms) {
    if (std::ranges::count(split(synonyms, ' '), to_lower(typed)) > 0) return std::string(command);
  }
  const std::string shown = printable(typed);
  for (const std::string suffix : {"_worker.py", "_worker"}) {
    if (typed.ends_with(suffix)) return "run " + shown.substr(0, shown.size() - suffix.size());
    if (::access((typed + suffix).c_str(), F_OK) == 0) return fmt::format("run {} ...", shown);
  }
  if (typed.ends_with(".py")) return fmt::format("run -- python3 {} ...", shown);
  if (is_named_like_a_program(typed)) return fmt::format("run -- {} ...", shown);
  return nearest(typed, commands);
}

}  // namespace

void reject_command(const std::string& typed) {
  if (typed.starts_with('-')) {
    throw Error(fmt::format("{} is not a command; did you mean `platoon {}`?",
                            quote(typed.substr(0, typed.find('='))), command_with_option(typed)));
  }
  std::vector<std::string> commands;
  for (const Page& page : pages()) {
    if (page.is_command) commands.emplace_back(page.name);
  }
  const std::string meant = command_meant(typed, commands);
  throw Error(fmt::format("{} is not a command; {}", quote(typed),
                          meant.empty() ? "the commands are " + join(commands, ", ")
                                        : fmt::format("did you mean `platoon {}`?", meant)));
}

}  // namespace platoon::config
