// The transports that run one local program: the agent itself, or the command of --rsh.

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/words.hpp"
#include "launcher/hosts/transports/login_kill.hpp"
#include "launcher/hosts/transports/prompts.hpp"
#include "launcher/hosts/transports/ssh_advice.hpp"
#include "launcher/hosts/transports/transport.hpp"

namespace platoon::launcher {
namespace {

class CommandTransport final : public Transport {
 public:
  struct Kind {
    std::string name;
    std::function<Problem(const ToolResult&)> explain;
    bool is_killed_when_given_up = false;
  };

  CommandTransport(Children& children, SpawnRequest request, const Fd& socket, Kind kind,
                   OnEnd on_end)
      : kind_(std::move(kind)) {
    request.input = request.output = socket.get();
    program_ =
        children.run_tool(request, [this, on_end = std::move(on_end)](const ToolResult& result) {
          on_end(kind_.explain(result));
        });
  }

  ~CommandTransport() override {
    if (kind_.is_killed_when_given_up) kill_login(program_, false);
  }

  std::string name() const override { return kind_.name; }

 private:
  Kind kind_;
  Child program_;
};

std::vector<std::string> words_for(const std::string& command, const config::Host& host) {
  constexpr std::string_view kPlace = "{host}";
  const std::string login = host.user.empty() ? host.name : host.user + "@" + host.name;
  std::vector<std::string> words = config::split_arguments({command});
  for (std::string& word : words) {
    for (std::size_t at = 0; (at = word.find(kPlace, at)) != std::string::npos;
         at += login.size()) {
      word.replace(at, kPlace.size(), login);
    }
  }
  return words;
}

}  // namespace

std::unique_ptr<Transport> start_local_agent(const TransportContext& context,
                                             const std::string& agent_path, Fd socket,
                                             Transport::OnEnd on_end) {
  const auto explain = [](const ToolResult& result) {
    const std::string said(trim(result.error));
    return Problem{Problem::Code::agent_failed,
                   said.empty() ? "the agent " + result.status.describe() : said};
  };
  return std::make_unique<CommandTransport>(
      context.children, SpawnRequest{agent_path, {agent_path}, context.environment}, socket,
      CommandTransport::Kind{"local", explain}, std::move(on_end));
}

std::unique_ptr<Transport> start_rsh_shell(const TransportContext& context,
                                           const std::string& command, const config::Host& host,
                                           Fd socket, Transport::OnEnd on_end) {
  if (host.port != 0) {
    throw ProblemError(Problem::Code::login_failed, "--rsh takes no port from a host",
                       "put it in --rsh");
  }
  SpawnRequest request{.arguments = words_for(command, host), .environment = context.environment};
  const std::string& program = request.arguments.front();
  const auto path = find_program(program, value_of(context.environment, "PATH"), ".");
  if (!path) {
    throw ProblemError(Problem::Code::login_failed,
                       fmt::format("there is no program {} on the launcher", program),
                       "correct --rsh");
  }
  request.path = *path;
  const auto explain = [typed = join(request.arguments, " ")](const ToolResult& result) {
    return explain_command_end(result.status, result.error, typed);
  };
  request.arguments.emplace_back(kRemoteCommand);
  // The command may run ssh, whose questions must reach the user.
  context.prompts.direct_here(request.environment);
  return std::make_unique<CommandTransport>(context.children, std::move(request), socket,
                                            CommandTransport::Kind{"rsh", explain, true},
                                            std::move(on_end));
}

}  // namespace platoon::launcher
