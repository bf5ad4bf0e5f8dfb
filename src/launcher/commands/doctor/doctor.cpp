#include "launcher/commands/doctor/doctor.hpp"

#include <unistd.h>

#include <algorithm>

#include "config/help/screens.hpp"
#include "launcher/commands/common.hpp"
#include "launcher/commands/doctor/checkup.hpp"
#include "launcher/installation.hpp"
#include "launcher/terminal/console.hpp"
#include "launcher/terminal/front_end.hpp"
#include "launcher/terminal/job_process.hpp"

namespace platoon::launcher {
namespace {

ExitCode examine(EventLoop& loop, Children& children, Console& console, const config::Plan& plan,
                 bool wants_json) {
  Connector connector(loop, children, console, plan);
  auto hosts = doctor::check_hosts(connector, console);
  if (!hosts) return kOtherFailure;
  doctor::diagnose(*hosts);
  console.show(OpenStream{.fd = STDOUT_FILENO});
  console.show(Output{.bytes = wants_json ? doctor::as_json(*hosts) : doctor::as_table(*hosts)});
  const auto is_well = [](const doctor::Findings& host) { return host.problems.empty(); };
  return std::ranges::all_of(*hosts, is_well) ? kSuccess : kSystemFailed;
}

}  // namespace

int doctor_command(std::vector<std::string> arguments) {
  // As in a dry run, no program is needed, and --json is allowed.
  arguments.insert(arguments.begin(), "--dry-run");
  return with_request(std::move(arguments), [](const config::Request& request) {
    using enum config::Request::Action;
    if (request.action == help) return print(config::short_help("doctor"));
    if (request.action == version) return print("platoon " + launcher::version() + "\n");
    return run_behind_front_end([&](Fd front_end) {
      return run_job_process(std::move(front_end), [&](auto& loop, auto& children, auto& console) {
        return examine(loop, children, console, request.plan, request.action == dry_run_json);
      });
    });
  });
}

}  // namespace platoon::launcher
