#pragma once

// One of a client's connections to the controller thread. It carries one request at a time. Over
// TCP it connects anew when it must, and then repeats what was lost, as redelivery.hpp describes.

#include <chrono>
#include <functional>
#include <optional>

#include <zmq.hpp>

#include "controller/frames.hpp"
#include "controller/redelivery.hpp"

namespace platoon::controller {

class Connection {
 public:
  // Both must outlive it. `before_connecting` is given the first socket.
  Connection(zmq::context_t& context, const Ticket& ticket,
             const std::function<void(zmq::socket_t&)>& before_connecting = nullptr);

  zmq::socket_t& socket() { return socket_; }

  // `on_delay` runs while a send has to wait, and may throw.
  void send(std::string request, Payload payload, const std::function<void()>& on_delay);
  void withdraw(std::string request, const std::function<void()>& on_delay);
  // Waits for a few tens of milliseconds. The first frame is the reply.
  std::optional<Frames> try_receive(const std::function<void()>& on_delay);

 private:
  using Clock = std::chrono::steady_clock;

  void open(const std::function<void(zmq::socket_t&)>& before_connecting);
  void keep_in_touch(const std::function<void()>& on_delay);
  void send_enveloped(Envelope::Kind kind, std::string_view message, const Payload& payload,
                      const std::function<void()>& on_delay);

  zmq::context_t* context_;
  const Ticket* ticket_;
  std::string name_;  // empty unless the ticket says that the controller redelivers
  zmq::socket_t socket_;
  bool takes_tunnel_ = false;
  Clock::duration tunnel_time_{};
  Clock::time_point leaves_tunnel_at_;
  std::optional<Clock::time_point> unconnected_since_;

  // The request under way.
  std::uint64_t number_ = 0;
  std::string request_;
  Payload payload_;
  std::string withdrawal_;
  bool is_request_due_ = false;
  bool is_withdrawal_due_ = false;
  Clock::duration probe_interval_{};
  Clock::time_point probe_at_;
};

}  // namespace platoon::controller
