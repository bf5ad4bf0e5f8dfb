#pragma once

#include <optional>
#include <string>

#include "agent/attempt.hpp"
#include "agent/seat.hpp"
#include "agent/services/services.hpp"
#include "base/children.hpp"
#include "link/channel.hpp"
#include "link/messages.hpp"

namespace platoon::agent {

// Serves one launcher over one link. Whatever ends the link, the workers are stopped first.
class Agent {
 public:
  Agent(Fd input, Fd output, Fd keeper);

  void run();

 private:
  void receive(std::string_view frame);
  void handle(const link::Heartbeat&) {}
  void handle(const link::StreamCredit& credit);
  void handle(const link::Prepare& prepare);
  void handle(const link::Start& start);
  void handle(const link::RanksEnded& ended);
  void handle(const link::Stop& stop);
  void handle(const link::Kill&);
  void handle(const link::ServiceRequest& request) { services_.handle(request); }
  void handle(const link::Signal& signal);
  void handle(const link::Inspect&);
  void handle(const link::Fenced& fenced);
  void handle(const link::Input& input);
  void handle(const link::Measure& measure);

  void check_host();
  void report(const link::ToLauncher& message);
  void beat();
  void fail(const std::string& why);
  void leave();

  EventLoop loop_;
  Children children_{loop_};
  link::Channel channel_;
  AsyncFd keeper_;
  Timer heartbeat_{loop_};
  // Counted in beats, not read off the clock: time in which this process did not run is no
  // evidence against the launcher.
  std::int64_t silent_ms_ = 0;
  link::Prepare job_{.host_timeout_ms = 60'000};
  SpawnRequest worker_;
  std::optional<Seat> seat_;
  Services services_{loop_, children_, channel_};
  std::optional<Attempt> attempt_;
  bool has_processes_ = false;  // from Start until Cleared
  bool leaving_ = false;
};

}  // namespace platoon::agent
