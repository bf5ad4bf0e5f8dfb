#include "launcher/commands/host_command.hpp"

#include <unistd.h>

#include "config/error.hpp"
#include "config/help/screens.hpp"
#include "config/messages.hpp"
#include "launcher/commands/common.hpp"
#include "launcher/installation.hpp"
#include "launcher/terminal/console.hpp"
#include "launcher/terminal/front_end.hpp"
#include "launcher/terminal/job_process.hpp"

namespace platoon::launcher {

ExitCode HostCommand::run() {
  console_.listen({.on_signal = [this](const Signalled& signalled) {
    if (!is_for_workers(signalled.signal)) connector.loop.stop();
  }});
  connector.loop.run();
  console_.listen({});
  return code_;
}

void HostCommand::finish(std::string output, ExitCode code) {
  console_.show(OpenStream{.fd = STDOUT_FILENO});
  console_.show(Output{.bytes = std::move(output)});
  code_ = code;
  connector.loop.stop();
}

void HostCommand::show_frame(std::string text) {
  if (!console_.congested()) console_.show(ScreenFrame{std::move(text)});
}

int run_with_hosts(const config::Plan& plan, bool wants_json,
                   const std::function<ExitCode(HostCommand&)>& body) {
  return run_behind_front_end([&](Fd front_end) {
    return run_job_process(std::move(front_end), [&](auto& loop, auto& children, auto& console) {
      Connector connector(loop, children, console, plan);
      HostCommand command(connector, console, wants_json);
      return body(command);
    });
  });
}

void refuse_experiment(const config::Plan& plan) {
  const std::string& word = plan.command.experiment;
  if (word.empty()) return;
  throw config::Error("unexpected " + config::quote(word) + "; hosts follow -H, as in -H " +
                      config::printable(word));
}

int run_host_command(const std::string& name, std::vector<std::string> arguments,
                     const std::function<ExitCode(HostCommand&)>& body,
                     const std::function<void(config::Plan&)>& prepare) {
  // As in a dry run, no program is needed, and --json is allowed.
  arguments.insert(arguments.begin(), "--dry-run");
  return with_invocation(std::move(arguments), [&](const config::Invocation& invocation) {
    using enum config::Invocation::Action;
    if (invocation.action == help) return print(config::short_help(name));
    if (invocation.action == version) return print("platoon " + launcher::version() + "\n");
    config::Plan plan = invocation.plan;
    if (prepare) prepare(plan);
    return run_with_hosts(plan, invocation.action == dry_run_json, body);
  });
}

}  // namespace platoon::launcher
