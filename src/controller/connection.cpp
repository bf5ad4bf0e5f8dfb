#include "controller/connection.hpp"

#include <algorithm>

#include "base/environment.hpp"
#include "base/wire.hpp"

namespace platoon::controller {
namespace {

using namespace std::chrono_literals;
using EnvelopeKind = Envelope::Kind;

constexpr int kCheckIntervalMs = 50;
// The system gives a connection up, and ZeroMQ makes another, well before TCP's back-off grows
// long.
constexpr int kUnacknowledgedMs = 3000;
constexpr int kConnectTimeoutMs = 1500;
// After this long without a connection, the other way to the controller is tried.
constexpr auto kRouteTimeout = 5s;
// A tunnel is slow, so the direct way is tried again: after this long, and then ever more rarely.
constexpr auto kFirstTunnelTime = 30s;
constexpr auto kFirstProbe = 1s;
constexpr auto kLongestProbeInterval = 8s;

}  // namespace

Connection::Connection(zmq::context_t& context, const Ticket& ticket,
                       const std::function<void(zmq::socket_t&)>& before_connecting)
    : context_(&context), ticket_(&ticket), name_(ticket.redelivers ? random_id(24) : "") {
  open(before_connecting);
}

void Connection::open(const std::function<void(zmq::socket_t&)>& before_connecting) {
  const std::string& endpoint = takes_tunnel_ ? ticket_->tunnel_endpoint : ticket_->endpoint;
  socket_ = zmq::socket_t(*context_, zmq::socket_type::dealer);
  socket_.set(zmq::sockopt::linger, 0);
  socket_.set(zmq::sockopt::rcvtimeo, kCheckIntervalMs);
  socket_.set(zmq::sockopt::sndtimeo, kCheckIntervalMs);
  if (endpoint.starts_with("ipc://")) {
    socket_.set(zmq::sockopt::plain_username, ticket_->job_id);
    socket_.set(zmq::sockopt::plain_password, ticket_->worker_secret);
  } else {
    socket_.set(zmq::sockopt::ipv6, endpoint.starts_with("tcp://["));
    socket_.set(zmq::sockopt::curve_serverkey, ticket_->server_key);
    socket_.set(zmq::sockopt::curve_publickey, ticket_->worker_key);
    socket_.set(zmq::sockopt::curve_secretkey, ticket_->worker_secret);
    // Keeps a firewall from forgetting a connection that idles through a long job.
    socket_.set(zmq::sockopt::tcp_keepalive, 1);
    socket_.set(zmq::sockopt::tcp_keepalive_idle, 60);
  }
  if (!name_.empty()) {
    socket_.set(zmq::sockopt::routing_id, name_);
    // With this, the socket is writable only while it has a connection.
    socket_.set(zmq::sockopt::immediate, true);
    socket_.set(zmq::sockopt::connect_timeout, kConnectTimeoutMs);
    // A tunnel waits out an outage by itself.
    if (!endpoint.starts_with("tcp://127."))
      socket_.set(zmq::sockopt::tcp_maxrt, kUnacknowledgedMs);
  }
  if (before_connecting) before_connecting(socket_);
  socket_.connect(endpoint);
}

void Connection::send(std::string request, Payload payload, const std::function<void()>& on_delay) {
  if (name_.empty()) return send_frames(socket_, request, payload, on_delay);
  if (takes_tunnel_ && Clock::now() >= leaves_tunnel_at_) {
    takes_tunnel_ = false;
    open(nullptr);
  }
  ++number_;
  request_ = std::move(request);
  payload_ = std::move(payload);
  withdrawal_.clear();
  is_request_due_ = true;
  is_withdrawal_due_ = false;
  probe_interval_ = kFirstProbe;
}

void Connection::withdraw(std::string request, const std::function<void()>& on_delay) {
  if (name_.empty()) return send_frames(socket_, request, {}, on_delay);
  withdrawal_ = std::move(request);
  is_withdrawal_due_ = true;
}

void Connection::send_enveloped(EnvelopeKind kind, std::string_view message, const Payload& payload,
                                const std::function<void()>& on_delay) {
  if (send_envelope(socket_, wire::encode(Envelope{kind, number_}), kind != EnvelopeKind::probe) &&
      kind != EnvelopeKind::probe) {
    send_frames(socket_, message, payload, on_delay);
  }
  probe_at_ = Clock::now() + probe_interval_;
}

void Connection::keep_in_touch(const std::function<void()>& on_delay) {
  if (!is_request_due_ && !is_withdrawal_due_ && Clock::now() < probe_at_) return;
  zmq_pollitem_t writable{socket_.handle(), 0, ZMQ_POLLOUT, 0};
  if (zmq_poll(&writable, 1, kCheckIntervalMs) <= 0) {
    if (!unconnected_since_) unconnected_since_ = Clock::now();
    if (ticket_->tunnel_endpoint.empty() || Clock::now() < *unconnected_since_ + kRouteTimeout)
      return;
    takes_tunnel_ = !takes_tunnel_;
    tunnel_time_ = std::max<Clock::duration>(kFirstTunnelTime, 2 * tunnel_time_);
    leaves_tunnel_at_ = Clock::now() + tunnel_time_;
    unconnected_since_.reset();
    return open(nullptr);
  }
  unconnected_since_.reset();
  if (!takes_tunnel_) tunnel_time_ = {};
  if (!is_request_due_ && !is_withdrawal_due_)
    send_enveloped(EnvelopeKind::probe, "", {}, on_delay);
  if (std::exchange(is_request_due_, false))
    send_enveloped(EnvelopeKind::message, request_, payload_, on_delay);
  if (std::exchange(is_withdrawal_due_, false))
    send_enveloped(EnvelopeKind::withdraw, withdrawal_, {}, on_delay);
}

std::optional<Frames> Connection::try_receive(const std::function<void()>& on_delay) {
  if (name_.empty()) return receive_frames(socket_, 0);
  keep_in_touch(on_delay);
  std::optional<Frames> frames = receive_frames(socket_, unconnected_since_ ? ZMQ_DONTWAIT : 0);
  if (!frames) return std::nullopt;
  const auto envelope = wire::decode<Envelope>(frames->front().to_string_view());
  if (envelope.number != number_) return std::nullopt;
  if (envelope.kind == EnvelopeKind::message && frames->size() > 1) {
    payload_ = {};
    frames->erase(frames->begin());
    return frames;
  }
  is_request_due_ = envelope.kind == EnvelopeKind::repeat;
  is_withdrawal_due_ = !withdrawal_.empty();
  probe_interval_ = std::min<Clock::duration>(2 * probe_interval_, kLongestProbeInterval);
  return std::nullopt;
}

}  // namespace platoon::controller
