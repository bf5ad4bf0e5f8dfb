// `platoon run` and `platoon-launcher`: prints the plan, or starts the job.

#include <sys/stat.h>
#include <unistd.h>

#include "base/process.hpp"
#include "config/describe.hpp"
#include "config/error.hpp"
#include "config/help/pages.hpp"
#include "config/help/screens.hpp"
#include "launcher/commands/commands.hpp"
#include "launcher/commands/common.hpp"
#include "launcher/installation.hpp"
#include "launcher/job/frameworks/framework_setup.hpp"
#include "launcher/job/job.hpp"
#include "launcher/job/start/user_controller.hpp"
#include "launcher/terminal/front_end.hpp"

namespace platoon::launcher {
namespace {

// `platoon-launcher ps` would start a job, which would fail and become the latest.
void check_not_a_command(const config::Plan& plan) {
  const std::string& name = plan.command.experiment;
  const config::Page* page = config::find_page(name);
  if (page != nullptr && page->is_command && plan.workdir.is_default() &&
      form_of_program(name + "_worker") == ProgramForm::none) {
    throw config::Error("there is no experiment " + name + " here; did you mean `platoon " + name +
                        "`?");
  }
}

void prepare_to_detach(const config::Plan& plan) {
  // A reader of any other inherited descriptor would otherwise wait until the job ends.
  ::closefrom(STDERR_FILENO + 1);
  struct stat input {};
  if (plan.input_rank.value && ::fstat(STDIN_FILENO, &input) == 0 && !S_ISCHR(input.st_mode)) {
    say("warning: with --detach, standard input is left unread; give it to `platoon attach`");
  }
}

int run(config::Invocation invocation) {
  adapt_to_framework(invocation.plan);
  switch (invocation.action) {
    case config::Invocation::Action::help:
      return print(config::short_help("run"));
    case config::Invocation::Action::version:
      return print("platoon " + version() + "\n");
    case config::Invocation::Action::dry_run:
      return print(config::describe_as_table(invocation.plan));
    case config::Invocation::Action::dry_run_json:
      return print(config::describe_as_json(invocation.plan));
    case config::Invocation::Action::run:
      break;
  }
  check_not_a_command(invocation.plan);
  check_user_controller(invocation.plan, current_environment());
  if (invocation.plan.detach.value) prepare_to_detach(invocation.plan);
  return run_behind_front_end(
      [&](Fd front_end) { return run_job(invocation.plan, std::move(front_end)); });
}

}  // namespace

int run_command(const std::vector<std::string>& arguments) {
  return with_invocation(arguments, run);
}

}  // namespace platoon::launcher
