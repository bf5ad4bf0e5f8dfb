// `platoon`: runs the command that its first argument names.

#include <unistd.h>

#include <stdexcept>

#include "base/fd.hpp"
#include "base/process.hpp"
#include "config/help/screens.hpp"
#include "config/help/unknown_command.hpp"
#include "launcher/commands/commands.hpp"
#include "launcher/commands/common.hpp"
#include "launcher/commands/completion/completion.hpp"
#include "launcher/commands/internal_processes.hpp"
#include "launcher/commands/launching.hpp"
#include "launcher/commands/python_launch.hpp"
#include "launcher/exit_code.hpp"

namespace platoon::launcher {
namespace {

int dispatch(const std::string& command, const std::vector<std::string>& arguments) {
  if (command == "run") return run_command(arguments);
  if (command == "submit") return submit_command(arguments);
  if (command == "sweep") return sweep_command(arguments);
  if (command == "torchrun") return torchrun_command(arguments);
  if (command == "gpus") return gpus_command(arguments);
  if (command == "envs") return envs_command(arguments);
  if (command == "doctor") return doctor_command(arguments);
  if (command == "bench") return bench_command(arguments);

  if (command == kCompletionRequest) return complete("platoon", arguments);
  if (command == kOptionsRequest) return print_option_table();
  if (command == kLaunchRequest) return launch_for_python(arguments);
  if (command == "--version") return run_command({command});
  if (asks_for_help({command})) return print(config::short_help("platoon"));
  const config::Page* page = config::find_page(command);
  if (page == nullptr || !page->is_command) config::reject_command(command);
  if (asks_for_help(arguments)) return print(config::short_help(command));
  if (command == "help") return help_command(arguments);

  raise_open_file_limit();
  const config::Query query = config::read_query(command, arguments);
  if (command == "rerun") return rerun_command(query);
  if (command == "fetch") return fetch_command(query);
  if (command == "stop") return stop_command(query);
  // The home folder may be on a disk that blocks, and a job that runs here needs none.
  if (!watch::is_id_of_job_here(query.job)) report_lost_jobs();
  if (command == "stacks") return stacks_command(query);
  if (command == "ps") return ps_command(query);
  if (command == "logs") return logs_command(query);
  if (command == "attach") return attach_command(query);
  if (command == "report") return report_command(query);
  if (command == "wait") return wait_command(query);
  throw std::logic_error("the command " + command + " has a page but no function");
}

}  // namespace
}  // namespace platoon::launcher

int main(int argc, char** argv) {
  using namespace platoon;
  using namespace platoon::launcher;
  if (const auto code = run_as_internal_process({argv + 1, argv + argc})) return *code;
  if (argc < 2) {
    write_all(STDERR_FILENO, config::short_help("platoon"));
    return kBadInput;
  }
  const std::vector<std::string> arguments = take_arguments(argc, argv);
  return reporting_errors([&] {
    return dispatch(arguments[0], {arguments.begin() + 1, arguments.end()});
  });
}
