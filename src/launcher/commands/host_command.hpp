#pragma once

// The set-up of a command that talks to hosts but starts no job, such as `platoon doctor`. It takes
// the hosts from the same flags, variables and rc files as `platoon run`, and logs in the same way.
//
//   return run_host_command("clocks", arguments, [](HostCommand& command) {
//     HostSet hosts(command.connector, command.connector.plan.hosts);
//     const auto print = [&](const Results<link::ClockRead>& results) {
//       std::string text;
//       ExitCode code = kSuccess;
//       for (const auto& [host, result] : results) {
//         if (result.problem) code = kSystemFailed;
//         text += fmt::format("{}: {}\n", hosts.name(host),
//                             result.problem ? result.problem->text()
//                                            : std::to_string(result.reply.unix_ms));
//       }
//       command.finish(text, code);
//     };
//     const PendingRequest request = hosts.ask(hosts.ids(), link::ReadClock{}, kNoDeadline, print);
//     return command.run();
//   });

#include <functional>
#include <string>
#include <vector>

#include "launcher/exit_code.hpp"
#include "launcher/hosts/host_set.hpp"

namespace platoon::launcher {

class HostCommand {
 public:
  HostCommand(Connector& own_connector, Console& console, bool json)
      : connector(own_connector), wants_json(json), console_(console) {}

  // Runs the event loop until `finish` or a signal. Returns the exit code.
  ExitCode run();
  // Prints `output` on standard output, and makes `run` return `code`.
  void finish(std::string output, ExitCode code);
  // For --watch: shows `text` in place of the last frame. The key q then makes `run` return.
  void show_frame(std::string text);

  Console& console() { return console_; }

  Connector& connector;
  const bool wants_json;

 private:
  Console& console_;
  ExitCode code_ = kOtherFailure;
};

// Returns what `body` does, which runs behind a front end.
int run_with_hosts(const config::Plan& plan, bool wants_json,
                   const std::function<ExitCode(HostCommand&)>& body);

// For a command that runs no program. Throws config::Error for an operand, which is likely a host.
void refuse_experiment(const config::Plan& plan);

// Reads `arguments`, answers --help with the page `name`, and otherwise returns what `body` does.
// `prepare` runs before that, while the process still has its terminal.
int run_host_command(const std::string& name, std::vector<std::string> arguments,
                     const std::function<ExitCode(HostCommand&)>& body,
                     const std::function<void(config::Plan&)>& prepare = nullptr);

}  // namespace platoon::launcher
