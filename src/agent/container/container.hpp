#pragma once

// The container of --container, as the host's agent sees it.
//
//   launcher ── link ── agent ── socket ── keeper ── agent ── workers
//                         └─ podman run ┄┄┄┄┘ in the container
//
// The agent is static, so a second one runs in any image, and is the workers' ancestor as always.
// The host's agent passes it the messages about workers, and deals with all others itself: claims,
// health checks and files stay outside. When the socket ends, however the host's agent has gone,
// the second stops its workers and exits, and with it the container.

#include <functional>
#include <optional>

#include "agent/container/runtimes.hpp"
#include "agent/services/services.hpp"
#include "link/channel.hpp"

namespace platoon::agent {

// The argument that starts the second agent. The socket's name follows.
inline constexpr const char* kInContainerArgument = "--in-container";

// In the second agent: makes that socket its standard input and output. Throws.
void join_agent_of_host(const std::string& socket_name);

class Container {
 public:
  struct Handlers {
    SendMessage report;
    // It has ended by itself, after it was open. Its workers are gone.
    std::function<void(const Problem&)> on_lost;
  };

  Container(EventLoop& loop, Children& children, int keeper, Handlers handlers)
      : loop_(loop), children_(children), keeper_(keeper), handlers_(std::move(handlers)) {}

  void open(const link::OpenContainer& request, const SendReply& reply);
  // What the host's own tools must run with.
  const Environment& host_environment() const { return request_.environment; }

  bool is_open() const { return channel_.has_value(); }
  static bool is_about_workers(const link::ToAgent& message);
  void send(const link::ToAgent& message);
  void prepare(link::Prepare job, SendReply reply);

  // Calls back when it has gone, which may be at once, or when its workers have had `grace`.
  void close(Clock::duration grace, Callback on_closed);

 private:
  void start(const Runtime& runtime);
  void accept(Fd socket);
  void receive(std::string_view frame);
  void runtime_ended(const ToolResult& result);

  EventLoop& loop_;
  Children& children_;
  int keeper_;
  Handlers handlers_;
  link::OpenContainer request_;
  ToolRunner tools_{loop_, children_};
  std::string runtime_name_;
  Child runtime_;
  SpawnRequest removal_;  // with no arguments if none is needed
  std::optional<Listener> listener_;
  std::optional<link::Channel> channel_;
  SendReply on_opened_;
  SendReply on_prepared_;
  int host_ = 0;
  Callback on_closed_;
  Timer close_timer_{loop_};
};

}  // namespace platoon::agent
