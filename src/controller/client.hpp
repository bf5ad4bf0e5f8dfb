#pragma once

// The connection to the controller thread, as used by a worker or by the user's controller.

#include <atomic>
#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include "controller/payload.hpp"
#include "controller/protocol.hpp"

namespace platoon::controller {

struct Response {
  ControllerReply reply;
  Payload payload;

  // The value of a Done reply; nothing if the request was withdrawn.
  std::optional<std::string> value() &&;
};

// A deadline or an interrupt ends a call early, and withdraws its request.
struct Wait {
  // After this the reply is Withdrawn, unless the real one is already on its way.
  std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::time_point::max();
  // Runs several times a second, and ends the call by throwing.
  std::function<void()> check_for_interrupt;
  // Gets a reply that arrives after an interrupt, so that the caller can give back the minibatch or
  // the central parameters' lock that it brings.
  std::function<void(Response)> on_late_reply;
};

// Any thread may call it, as may a forked child, and a call that waits blocks no other. Failures
// and refusals throw std::runtime_error.
class Client {
 public:
  // `greeting` is a Join or a Greet. `check` is like Wait::check_for_interrupt, but runs during
  // every call of this client.
  Client(Ticket ticket, int local_rank, std::function<void()> check, RequestBody greeting = Join{});
  ~Client();

  const Welcome& welcome() const { return welcome_; }

  Response call(RequestBody body, const Payload& payload = {}, const Wait& wait = {});

  void put(const std::string& key, const std::string& value);
  std::optional<std::string> get(const std::string& key, int writer, const Wait& wait = {});
  void barrier(const std::string& name);

 private:
  class Connections;
  Connections& connections();

  std::atomic<Connections*> connections_;
  Welcome welcome_;
};

}  // namespace platoon::controller
