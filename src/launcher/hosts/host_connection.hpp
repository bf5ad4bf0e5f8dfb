#pragma once

// One host's connection, whatever the transport. It waits for its turn to log in, logs in, tries
// again where that may help, has an agent started, and then carries frames.

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "launcher/hosts/connector.hpp"
#include "link/channel.hpp"
#include "link/messages.hpp"

namespace platoon::launcher {

class HostConnection {
 public:
  // Handlers run from the loop, and may call any method of the connection.
  struct Handlers {
    // May throw wire::Malformed, which ends the link.
    std::function<void(std::string_view)> on_frame;
    // Called once for each `connect`, unless `drop` comes first.
    std::function<void(const Problem&)> on_end;
  };

  using Purpose = LoginPurpose;

  HostConnection(Connector& connector, config::Host host, Handlers handlers);
  void set_handlers(Handlers handlers) { handlers_ = std::move(handlers); }

  // Drops any connection that there is, and begins a new one to a new agent.
  void connect(Purpose purpose);
  // Does nothing before the agent has started.
  void send(std::string_view frame, bool may_overtake);
  // Tells the agent to leave. The link ends once it has.
  void close();
  // Ends the link at once, with no call of `on_end`.
  void drop();

  const config::Host& host() const { return host_; }
  // The transport's name, as job.json has it.
  std::string transport_name() const { return transport_ ? transport_->name() : connection_; }
  bool is_open() const { return is_open_; }
  bool has_greeted() const { return is_open_ && login_.has_greeted; }
  // Whether it has ended because the agent sent what it must not.
  bool has_misbehaved() const { return login_.has_misbehaved; }

  Clock::time_point last_heard() const { return last_heard_; }
  // How long the try that has worked took, until its agent spoke.
  Clock::duration login_time() const { return login_.greeted_at - login_.tried_at; }
  // Takes `time` off the host's silence, since the launcher was not listening.
  void discount(Clock::duration time);
  // Restarts the host's silence while the wait is not the host's fault: in the queue of logins, at
  // a prompt, between tries, or while a pod or a Slurm step starts. Call it with every heartbeat.
  void discount_waiting();
  // Ends the link of a host that has stayed silent. `on_end` follows, with `problem` unless the
  // silence turns out to be its login script's.
  void time_out(Problem problem);

 private:
  // How far the latest `connect` has got.
  struct Login {
    int tries = 0;
    Clock::time_point last_try_at;
    Clock::time_point tried_at;
    Clock::time_point greeted_at;
    bool is_booting = false;  // the host is a pod, or its name has only just appeared
    bool has_succeeded = false;
    bool has_greeted = false;
    bool has_misbehaved = false;
    // A try is over when both the stream and the transport have ended. The stream brings the last
    // messages, and the transport the reason.
    bool stream_ended = false;
    std::optional<Problem> transport_end;
    std::optional<Problem> silence;  // set once the login has timed out
  };

  void join_queue();
  void log_in();
  void logged_in();
  void open_channel(Fd socket);
  void stream_ended(const std::string& fault);
  void transport_ended(const Problem& problem);
  void retry_or_end(Problem problem);
  void end_later(Clock::duration delay, Problem problem);
  void end(Problem problem);

  Connector& connector_;
  config::Host host_;
  Handlers handlers_;
  Purpose purpose_ = Purpose::new_agent;
  bool is_open_ = false;
  Login login_;
  Clock::time_point last_heard_;
  StartupProgress::Step step_;
  LoginQueue::Place place_;
  std::unique_ptr<Transport> transport_;
  std::optional<AgentDelivery> delivery_;
  std::optional<link::Channel> channel_;
  std::string connection_;
  Timer timer_;  // for the next try, or the end
};

}  // namespace platoon::launcher
