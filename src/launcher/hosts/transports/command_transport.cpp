#include <csignal>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/words.hpp"
#include "launcher/hosts/transports/prompts.hpp"
#include "launcher/hosts/transports/ssh_advice.hpp"
#include "launcher/hosts/transports/transport.hpp"

namespace platoon::launcher {
namespace {

// A way in that is one program on this host.
class CommandTransport final : public Transport {
 public:
  struct Kind {
    std::string name;
    std::function<TransportEnd(const ToolResult&)> explain;
    bool is_killed_when_given_up = false;
  };

  CommandTransport(Children& children, SpawnRequest request, const Fd& socket, Kind kind,
                   OnEnd on_end)
      : run_(std::make_shared<Run>(Run{std::move(kind), std::move(on_end)})) {
    request.input = request.output = socket.get();
    run_->pid =
        children.run_tool(request, [wanted = std::weak_ptr(run_)](const ToolResult& result) {
          const auto run = wanted.lock();
          if (!run) return;
          run->pid = 0;
          run->on_end(run->kind.explain(result));
        });
  }

  ~CommandTransport() override {
    if (run_->pid != 0 && run_->kind.is_killed_when_given_up) ::kill(-run_->pid, SIGKILL);
  }

  std::string name() const override { return run_->kind.name; }

 private:
  struct Run {
    Kind kind;
    OnEnd on_end;
    pid_t pid = 0;
  };

  std::shared_ptr<Run> run_;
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
    return TransportEnd{said.empty() ? "the agent " + result.status.describe() : said};
  };
  return std::make_unique<CommandTransport>(
      context.children, SpawnRequest{agent_path, {agent_path}, context.environment}, socket,
      CommandTransport::Kind{"local", explain}, std::move(on_end));
}

std::unique_ptr<Transport> start_rsh_shell(const TransportContext& context,
                                           const std::string& command, const config::Host& host,
                                           Fd socket, Transport::OnEnd on_end) {
  if (host.port != 0) throw std::runtime_error("--rsh takes no port from a host; put it in --rsh");
  SpawnRequest request{.arguments = words_for(command, host), .environment = context.environment};
  const std::string& program = request.arguments.front();
  const auto path = find_program(program, value_of(context.environment, "PATH"), ".");
  if (!path) {
    throw std::runtime_error(
        fmt::format("there is no program {} on the launcher; correct --rsh", program));
  }
  request.path = *path;
  const auto explain = [typed = join(request.arguments, " ")](const ToolResult& result) {
    return explain_command_end(result.status, result.error, typed);
  };
  request.arguments.emplace_back(kRemoteCommand);
  // It may well run ssh.
  context.prompts.direct_here(request.environment);
  return std::make_unique<CommandTransport>(context.children, std::move(request), socket,
                                            CommandTransport::Kind{"rsh", explain, true},
                                            std::move(on_end));
}

}  // namespace platoon::launcher
