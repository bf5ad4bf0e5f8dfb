#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "launcher/hosts/connector.hpp"
#include "link/channel.hpp"
#include "link/messages.hpp"

namespace platoon::launcher {

// The launcher's end of one host's link, whatever the way in. It waits for its turn, logs in, tries
// again for up to the host timeout where that may help, and has the agent started.
class HostLink {
 public:
  struct Handlers {
    // May throw wire::Malformed, which ends the link. Until the agent greets, heartbeats stand for
    // time that is not the host's fault: in the queue, at a prompt or between tries.
    std::function<void(const link::ToLauncher&)> on_message;
    // Called once, from the loop, unless the link is dropped first.
    std::function<void(const std::string& why)> on_end;
  };

  HostLink(Connector& connector, config::Host host, Handlers handlers);

  // The way in, as job.json has it.
  std::string connection() const { return transport_ ? transport_->name() : connection_; }

  // Before the agent has started, this does nothing.
  void send(const link::ToAgent& message);
  // Tells the agent to leave; the link ends once it has.
  void close();
  void drop();

 private:
  void join_queue();
  void log_in();
  void shell_heard();
  void open_channel(Fd socket);
  void excuse_waiting();
  void stream_ended(const std::string& fault);
  void transport_ended(const TransportEnd& how);
  void retry_or_end(TransportEnd how);
  void end(std::string why);

  Connector& connector_;
  config::Host host_;
  Handlers handlers_;
  Progress::Step step_;
  LoginQueue::Place place_;
  std::unique_ptr<Transport> transport_;
  std::optional<AgentDelivery> delivery_;
  std::optional<link::Channel> channel_;
  std::string connection_;
  Timer timer_;  // for the next try, or the end
  Timer excuse_timer_;
  Clock::time_point last_try_at_;
  int tries_ = 0;
  bool is_booting_ = host_.is_pod;  // or its name has only just appeared
  bool has_logged_in_ = false;
  bool has_greeted_ = false;
  // A try is over when both are: the stream brings the last messages, the transport why.
  bool stream_ended_ = false;
  std::optional<TransportEnd> transport_end_;
};

}  // namespace platoon::launcher
