#include "launcher/commands/run.hpp"

#include "config/describe.hpp"
#include "config/help/screens.hpp"
#include "launcher/commands/common.hpp"
#include "launcher/frameworks/registry.hpp"
#include "launcher/front_end/front_end.hpp"
#include "launcher/installation.hpp"
#include "launcher/job/job.hpp"
#include "launcher/start/user_controller.hpp"

namespace platoon::launcher {
namespace {

int run(config::Request request) {
  adapt_to_framework(request.plan);
  switch (request.action) {
    case config::Request::Action::help:
      return print(config::short_help("run"));
    case config::Request::Action::version:
      return print("platoon " + version() + "\n");
    case config::Request::Action::dry_run:
      return print(config::describe_as_table(request.plan));
    case config::Request::Action::dry_run_json:
      return print(config::describe_as_json(request.plan));
    case config::Request::Action::run:
      break;
  }
  check_user_controller(request.plan, current_environment());
  return run_behind_front_end(
      [&](Fd front_end) { return run_job(request.plan, std::move(front_end)); });
}

}  // namespace

int run_command(std::vector<std::string> arguments) {
  return with_request(std::move(arguments), run);
}

}  // namespace platoon::launcher
