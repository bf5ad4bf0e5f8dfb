#include "launcher/commands/python_launch.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <stdexcept>

#include "base/fd.hpp"
#include "base/text.hpp"
#include "config/json.hpp"
#include "config/limits.hpp"
#include "config/options.hpp"
#include "launcher/commands/commands.hpp"
#include "launcher/commands/common.hpp"
#include "launcher/exit_code.hpp"

namespace platoon::launcher {
namespace {

const char* name_of_kind(config::Option::Takes takes) {
  switch (takes) {
    case config::Option::Takes::nothing:
      return "nothing";
    case config::Option::Takes::one:
      return "one";
    case config::Option::Takes::one_each:
    case config::Option::Takes::list:
      return "several";
    case config::Option::Takes::arguments:
      return "arguments";
  }
  throw std::logic_error("an option of an unknown kind");
}

}  // namespace

int print_option_table() {
  config::Json table;
  for (const config::Option& option : config::options()) {
    table[std::string(option.name)] = {{"takes", name_of_kind(option.takes)},
                                       {"placeholder", option.placeholder}};
  }
  return print(config::to_text(table));
}

int launch_for_python(const std::vector<std::string>& arguments) {
  // The caller may ignore the signal, and this process would inherit that.
  std::signal(SIGTERM, SIG_DFL);
  ::prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (parse_number<pid_t>(arguments.at(0)) != ::getppid()) return kOtherFailure;
  const int socket = parse_number<int>(arguments.at(1)).value_or(-1);
  // Twice the limit on variables, so that too many are refused rather than cut off.
  const std::string words = read_all(Fd(socket), 2 * config::kMaxEnvironmentBytes);
  return run_command(split(words, '\0'));
}

}  // namespace platoon::launcher
