#pragma once

#include <memory>
#include <optional>

#include "launcher/hosts/agent_delivery.hpp"
#include "launcher/hosts/login_queue.hpp"
#include "launcher/hosts/transports/prompts.hpp"
#include "launcher/hosts/transports/transport.hpp"
#include "launcher/terminal/progress.hpp"

namespace platoon::launcher {

// What the links of one job share. It must outlive them.
class Connector {
 public:
  Connector(EventLoop& loop, Children& children, Console& console, const config::Plan& plan);

  // Picks the way in. On the far end of `socket` is then this host's agent, or another's shell.
  // Throws if nothing could be started.
  std::unique_ptr<Transport> start(const config::Host& host, Fd socket, Transport::OnEnd on_end);

  const AgentImage& agent_image();
  // Says, for the first such host, why the start may take a while.
  void warn_of_wait(const std::string& why, config::Seconds patience);

  EventLoop& loop;
  Children& children;
  const config::Plan& plan;
  const Environment environment = current_environment();
  Progress progress;
  Prompts prompts;
  LoginQueue logins;

 private:
  Console& console_;
  std::optional<AgentImage> agent_image_;
  bool has_warned_ = false;
};

}  // namespace platoon::launcher
