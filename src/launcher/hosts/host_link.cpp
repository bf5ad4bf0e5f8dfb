#include "launcher/hosts/host_link.hpp"

#include <algorithm>
#include <random>

namespace platoon::launcher {
namespace {

using std::chrono::milliseconds;
using Cause = TransportEnd::Cause;

// How long the transport may take to say why, once the stream has ended.
constexpr milliseconds kReasonPatience{500};

// Uneven, so that the logins that one server has shed do not come back together.
milliseconds pause_after(int tries) {
  static std::minstd_rand random(std::random_device{}());
  const int longest = std::min(2000, 50 << std::min(tries, 6));
  return milliseconds(std::uniform_int_distribution(longest / 2, longest)(random));
}

milliseconds host_timeout(const config::Plan& plan) {
  return std::chrono::ceil<milliseconds>(plan.host_timeout.value);
}

// How long a host is tried. A pod may first have to pull its image.
milliseconds patience_for(const config::Host& host, const config::Plan& plan) {
  return host.is_pod && plan.host_timeout.is_default() ? std::chrono::minutes(10)
                                                       : host_timeout(plan);
}

}  // namespace

HostLink::HostLink(Connector& connector, config::Host host, Handlers handlers)
    : connector_(connector),
      host_(std::move(host)),
      handlers_(std::move(handlers)),
      step_(connector.progress.begin("connecting to", host_.name)),
      timer_(connector.loop),
      excuse_timer_(connector.loop) {
  join_queue();
  excuse_waiting();
}

void HostLink::join_queue() {
  place_ = connector_.logins.join([this] { log_in(); });
}

void HostLink::log_in() {
  if (tries_++ == 0) last_try_at_ = Clock::now() + patience_for(host_, connector_.plan);
  stream_ended_ = false;
  transport_end_.reset();
  try {
    auto [near, far] = make_socket_pair();
    transport_ = connector_.start(host_, std::move(far),
                                  [this](const TransportEnd& how) { transport_ended(how); });
    if (host_.is_local) return open_channel(std::move(near));
    delivery_.emplace(
        connector_.loop, std::move(near), connector_.agent_image(),
        AgentDelivery::Handlers{[this] { shell_heard(); },
                                [this](Fd socket) { open_channel(std::move(socket)); },
                                [this](const std::string& fault) { stream_ended(fault); }});
  } catch (const std::exception& error) {
    timer_.start({}, [this, why = std::string(error.what())] { end(why); });
  }
}

void HostLink::shell_heard() {
  has_logged_in_ = true;
  place_.reset();
  if (delivery_ && delivery_->is_sending()) {
    step_ = connector_.progress.begin("sending the agent to", host_.name);
  }
  handlers_.on_message(link::Heartbeat{});
}

void HostLink::open_channel(Fd socket) {
  has_logged_in_ = true;
  place_.reset();
  excuse_timer_.cancel();
  Fd input = duplicate(socket.get());
  channel_.emplace(
      connector_.loop, std::move(input), std::move(socket),
      link::Channel::Handlers{.on_frame =
                                  [this](std::string_view frame) {
                                    has_greeted_ = true;
                                    step_.reset();
                                    handlers_.on_message(link::decode_to_launcher(frame));
                                  },
                              .on_end = [this](const std::string& fault) { stream_ended(fault); }});
  channel_->expect_greeting();
}

void HostLink::excuse_waiting() {
  const milliseconds timeout = host_timeout(connector_.plan);
  excuse_timer_.start(milliseconds(link::heartbeat_interval_ms(timeout.count())), [this, timeout] {
    excuse_waiting();
    if (connector_.prompts.is_open()) last_try_at_ = Clock::now() + timeout;
    const bool awaits_pod =
        host_.is_pod && !has_logged_in_ && Clock::now() + timeout < last_try_at_;
    if (connector_.prompts.is_open() || !transport_ || awaits_pod) {
      handlers_.on_message(link::Heartbeat{});
    }
  });
}

void HostLink::send(const link::ToAgent& message) {
  if (!channel_) return;
  const auto* request = std::get_if<link::ServiceRequest>(&message);
  const bool is_bulk =
      request != nullptr && std::holds_alternative<link::TunnelFrame>(request->body);
  is_bulk ? channel_->send_bulk(link::encode(message)) : channel_->send(link::encode(message));
}

void HostLink::close() {
  if (channel_) return channel_->close_output();
  drop();
  timer_.start({}, [this] { end("the link was closed before its agent started"); });
}

void HostLink::drop() {
  timer_.cancel();
  excuse_timer_.cancel();
  step_.reset();
  place_.reset();
  if (delivery_) delivery_->close();
  if (channel_) channel_->close();
  connection_ = connection();
  transport_.reset();
}

void HostLink::stream_ended(const std::string& fault) {
  stream_ended_ = true;
  if (!fault.empty()) return end(fault);
  if (transport_end_) return retry_or_end(*transport_end_);
  timer_.start(kReasonPatience, [this] { end("the link to its agent was closed"); });
}

void HostLink::transport_ended(const TransportEnd& how) {
  transport_end_ = how;
  if (stream_ended_) retry_or_end(how);
}

void HostLink::retry_or_end(TransportEnd how) {
  is_booting_ |= how.cause == Cause::unknown_name;
  const bool may_pass = how.cause != Cause::lasting && (how.cause != Cause::refused || is_booting_);
  const milliseconds pause = pause_after(tries_);
  if (has_logged_in_ || !may_pass || Clock::now() + pause > last_try_at_) {
    return end(std::move(how.why));
  }
  const milliseconds patience = patience_for(host_, connector_.plan);
  if (host_.is_pod || how.cause == Cause::starting) {
    connector_.warn_of_wait(host_.name + " has not started yet", patience);
  } else if (how.cause == Cause::unknown_name) {
    connector_.warn_of_wait("cannot find the address of " + host_.name + " yet", patience);
  }
  connection_ = connection();
  transport_.reset();
  place_.reset();
  timer_.start(pause, [this] { join_queue(); });
  handlers_.on_message(link::Heartbeat{});
}

void HostLink::end(std::string why) {
  drop();
  if (delivery_ && !has_greeted_ && !delivery_->obstacle().empty()) why = delivery_->obstacle();
  // A login that refuses, as nologin does, often says why on standard output.
  if (delivery_ && !has_logged_in_ && !delivery_->chatter().empty()) {
    why += "\nits login printed: " + delivery_->chatter();
  }
  handlers_.on_end(why);
}

}  // namespace platoon::launcher
