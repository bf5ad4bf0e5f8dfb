#pragma once

// The link to one host's agent. It runs over one HostConnection at a time, and once it is made
// resumable it goes on over a new one when that breaks or falls silent.

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "launcher/hosts/redialer.hpp"
#include "link/resumable_stream.hpp"

namespace platoon::launcher {

class HostSession {
 public:
  // Handlers run from the loop, and may call any method of the session.
  struct Handlers {
    // May throw wire::Malformed, which ends the link.
    std::function<void(const link::ToLauncher&)> on_message;
    // Called once for each `connect`, unless `drop` comes first.
    std::function<void(const Problem&)> on_end;
    // The link goes on over a new connection, after this long without one that worked.
    std::function<void(Clock::duration)> on_resumed;
  };

  HostSession(Connector& connector, const config::Host& host, Handlers handlers);

  // Drops any link that there is, and begins a new one to a new agent.
  void connect();
  // Has the agent wait for the host timeout if the connection breaks. It does nothing before the
  // agent has started. A link that runs in a queue's link or a Slurm step is only paced.
  void make_resumable();
  // Does nothing before the agent has started.
  void send(const link::ToAgent& message);
  // Tells the agent to leave. The link ends once it has.
  void close();
  // Ends the link at once, with no call of `on_end`.
  void drop();

  const config::Host& host() const { return connection_->host(); }
  // The processor of the host's agent, once that has greeted.
  const std::string& machine() const { return machine_; }
  // The transport's name, as job.json has it.
  std::string connection() const { return connection_->transport_name(); }
  bool is_open() const { return is_resumable() || connection_->is_open(); }
  bool is_redialling() const { return redialer_.has_value(); }
  bool has_greeted() const { return is_resumable() || connection_->has_greeted(); }

  Clock::time_point last_heard() const {
    return is_resumable() ? last_heard_ : connection_->last_heard();
  }
  // Why the latest login for a broken link has failed.
  std::optional<Problem> failed_login() const;
  // Takes `time` off the host's silence, since the launcher was not listening.
  void discount(Clock::duration time);
  // Call this with every heartbeat. It dials again if the link is silent, and restarts the silence
  // while a first login waits for something that is not the host's fault.
  void check();
  // Ends the link of a host that has stayed silent. `on_end` follows, with `problem` unless the
  // silence turns out to be its login script's.
  void time_out(Problem problem);

 private:
  enum class State : std::uint8_t {
    plain,  // the link ends with its connection
    up,
    broken,
    handing_over,  // the new connection has been chosen, and Resumed is awaited
    closing,
  };

  bool is_resumable() const { return state_ != State::plain; }
  HostConnection::Handlers connection_handlers();
  void take_frame(std::string_view frame);
  void acknowledge_soon();
  void take_resumed(const link::Resumed& resumed);
  void connection_ended(const Problem& problem);
  void redial();
  void take_over(std::unique_ptr<HostConnection> connection);
  void end(const Problem& problem);

  Connector& connector_;
  Handlers handlers_;
  std::unique_ptr<HostConnection> connection_;
  std::shared_ptr<link::ResumableStream> stream_;
  State state_ = State::plain;
  Timer acknowledgement_{connector_.loop};
  std::string machine_;
  Redialer::Target target_;
  std::optional<Redialer> redialer_;
  bool is_redialling_hopeless_ = false;  // until the host is heard again
  std::optional<Problem> break_;         // how the last connection has ended
  std::optional<Problem> refusal_;       // of a new login
  std::uint32_t generation_ = 0;         // of the connection
  Clock::time_point last_heard_;
  Clock::time_point handed_over_at_;
};

}  // namespace platoon::launcher
