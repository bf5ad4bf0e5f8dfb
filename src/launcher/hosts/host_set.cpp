#include "launcher/hosts/host_set.hpp"

#include <ctime>

#include <fmt/core.h>

#include "base/wire.hpp"

namespace platoon::launcher {
namespace {

constexpr std::chrono::seconds kReportedSilence{5};

double in_seconds(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

// Unlike Clock, this counts the time that the machine was suspended.
Clock::duration uptime() {
  timespec time{};
  ::clock_gettime(CLOCK_BOOTTIME, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

Problem no_answer(Clock::duration silence) {
  return {Problem::Code::no_answer, fmt::format("no answer for {:.1f} s", in_seconds(silence)),
          "check that the host is up and reachable, or raise --host-timeout"};
}

// One request and its reply. Only the PendingRequest owns it.
struct HostSet::Exchange {
  explicit Exchange(EventLoop& loop) : timer(loop) {}

  // The callback may destroy the exchange.
  void finish(const link::Reply::Body& body) {
    timer.cancel();
    if (const OnReply callback = std::exchange(on_reply, nullptr)) callback(body);
  }

  void fail_after(Clock::duration delay, Problem problem) {
    timer.start(delay, [this, problem = std::move(problem)] { finish(problem); });
  }

  std::optional<link::Request> unsent;
  std::size_t reply_type = 0;  // its index in link::Reply::Body
  OnReply on_reply;
  Timer timer;
};

HostSet::HostSet(Connector& connector, const std::vector<config::Host>& hosts, Handlers handlers)
    : connector_(connector),
      handlers_(std::move(handlers)),
      last_pause_check_(uptime()),
      heartbeat_(connector.loop) {
  for (const config::Host& host : hosts) {
    const HostId id = entries_.next_id();
    entries_.push_back(std::make_unique<Entry>(
        connector, host,
        HostSession::Handlers{[this, id](const link::ToLauncher& message) { receive(id, message); },
                              [this, id](const Problem& problem) { lose(id, problem); },
                              [this, id](Clock::duration outage) {
                                if (handlers_.on_resumed) handlers_.on_resumed(id, outage);
                              }}));
    entries_[id]->session.connect();
  }
  schedule_heartbeat();
}

PendingRequest HostSet::begin_exchange(HostId host, link::Request::Body request,
                                       const link::Reply::Body& expected, Clock::duration deadline,
                                       OnReply on_reply) {
  Entry& entry = *entries_[host];
  auto exchange = std::make_shared<Exchange>(connector_.loop);
  exchange->reply_type = expected.index();
  exchange->on_reply = std::move(on_reply);
  if (entry.end) {
    exchange->fail_after({}, *entry.end);
    return exchange;
  }
  if (deadline != kNoDeadline) {
    exchange->fail_after(deadline, {Problem::Code::no_answer,
                                    fmt::format("no reply within {:g} s", in_seconds(deadline)),
                                    "check that the host is up and not overloaded"});
  }
  link::Request message{++last_request_, std::move(request)};
  entry.exchanges[message.id] = exchange;
  if (entry.session.has_greeted()) {
    entry.session.send(std::move(message));
  } else {
    exchange->unsent = std::move(message);
  }
  return exchange;
}

Fd HostSet::open_file_session(HostId host) {
  Entry& entry = *entries_[host];
  auto [near, far] = make_socket_pair();
  if (entry.end || !entry.session.has_greeted()) return std::move(far);
  if (!entry.file_tunnels) {
    entry.file_tunnels.emplace(
        connector_.loop, [&entry](const link::TunnelFrame& frame) { entry.session.send(frame); });
  }
  entry.session.send(link::ServeFiles{next_file_tunnel_});
  entry.file_tunnels->open(next_file_tunnel_++, std::move(near));
  return std::move(far);
}

void HostSet::receive(HostId host, const link::ToLauncher& message) {
  check_for_pause();
  Entry& entry = *entries_[host];
  entry.is_reported_silent = false;
  if (std::holds_alternative<link::Heartbeat>(message)) return;
  if (const auto* reply = std::get_if<link::Reply>(&message)) return receive_reply(host, *reply);
  const auto* frame = std::get_if<link::TunnelFrame>(&message);
  if (frame != nullptr && frame->tunnel >= link::kFirstFileTunnel && entry.file_tunnels)
    return entry.file_tunnels->receive(*frame);
  if (const auto* fault = std::get_if<link::Fault>(&message)) {
    return handlers_.on_fault ? handlers_.on_fault(host, fault->problem)
                              : lose(host, fault->problem);
  }
  if (const auto* hello = std::get_if<link::Hello>(&message)) {
    for (const auto& [id, weak] : entry.exchanges) {
      const std::shared_ptr<Exchange> exchange = weak.lock();
      if (!exchange || !exchange->on_reply) continue;
      if (auto request = std::exchange(exchange->unsent, {})) entry.session.send(*request);
    }
    if (handlers_.on_connected) handlers_.on_connected(host, *hello);
  } else if (handlers_.on_message) {
    handlers_.on_message(host, message);
  }
}

void HostSet::receive_reply(HostId host, const link::Reply& reply) {
  auto& exchanges = entries_[host]->exchanges;
  const auto found = exchanges.find(reply.id);
  const std::shared_ptr<Exchange> exchange =
      found == exchanges.end() ? nullptr : found->second.lock();
  if (!exchange) return;  // It was cancelled.
  if (reply.body.index() != exchange->reply_type && !std::holds_alternative<Problem>(reply.body)) {
    throw wire::Malformed("its agent gave the wrong kind of reply");
  }
  exchanges.erase(found);
  exchange->finish(reply.body);
}

void HostSet::reconnect(HostId host) {
  drop(host);
  Entry& entry = *entries_[host];
  entry.end.reset();
  entry.is_reported_silent = false;
  entry.session.connect();
}

void HostSet::drop(HostId host) {
  end_link(host, {Problem::Code::link_lost, "the launcher has given up its link"});
}

void HostSet::end_link(HostId host, const Problem& problem) {
  Entry& entry = *entries_[host];
  entry.session.drop();
  entry.file_tunnels.reset();
  if (!entry.end) entry.end = problem;
  for (const auto& [id, weak] : std::exchange(entry.exchanges, {})) {
    if (const std::shared_ptr<Exchange> exchange = weak.lock()) exchange->fail_after({}, problem);
  }
}

void HostSet::lose(HostId host, const Problem& problem) {
  check_for_pause();
  end_link(host, problem);
  if (handlers_.on_lost) handlers_.on_lost(host, problem);
}

// This runs with every heartbeat, so a longer gap means that the launcher was stopped or starved,
// or that its machine slept.
void HostSet::check_for_pause() {
  const Clock::duration now = uptime();
  const Clock::duration gap = now - std::exchange(last_pause_check_, now);
  if (gap <= 2 * connector_.heartbeat) return;
  for (const auto& entry : entries_) entry->session.discount(gap);
  if (handlers_.on_pause) handlers_.on_pause(gap);
}

void HostSet::check_silence(HostId host) {
  Entry& entry = *entries_[host];
  if (!entry.session.is_open()) return;
  entry.session.check();
  const Clock::duration silence = Clock::now() - entry.session.last_heard();
  if (silence >= connector_.host_timeout) return entry.session.time_out(no_answer(silence));
  const bool is_silent = silence >= kReportedSilence;
  const bool was_reported = std::exchange(entry.is_reported_silent, is_silent);
  if (is_silent && !was_reported && handlers_.on_silent) handlers_.on_silent(host);
}

void HostSet::schedule_heartbeat() {
  heartbeat_.start(connector_.heartbeat, [this] {
    schedule_heartbeat();
    check_for_pause();
    for (const auto& entry : entries_) {
      entry->session.send(link::Heartbeat{});
      std::erase_if(entry->exchanges, [](const auto& one) { return one.second.expired(); });
    }
    for (const HostId host : ids()) check_silence(host);
    if (handlers_.on_heartbeat) handlers_.on_heartbeat();
  });
}

}  // namespace platoon::launcher
