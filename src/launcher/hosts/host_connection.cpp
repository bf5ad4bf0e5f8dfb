#include "launcher/hosts/host_connection.hpp"

#include <algorithm>
#include <random>

#include <fmt/core.h>

#include "launcher/hosts/transports/ssh_advice.hpp"

namespace platoon::launcher {
namespace {

using std::chrono::milliseconds;
using Code = Problem::Code;

// How long the transport may take to say why, once the stream has ended.
constexpr milliseconds kReasonTimeout{500};
// How long a login script may take to react to the end of its input.
constexpr milliseconds kLoginScriptTimeout{1500};
constexpr milliseconds kSchedulerTimeout = std::chrono::minutes(10);

// Exponential backoff with jitter, so that logins which a busy server dropped do not return
// together.
milliseconds pause_after(int tries) {
  static std::minstd_rand random(std::random_device{}());
  const int longest = std::min(2000, 50 << std::min(tries, 6));
  return milliseconds(std::uniform_int_distribution(longest / 2, longest)(random));
}

// How long a host is tried. A pod may first have to pull its image. Slurm may run a prolog or limit
// the rate of calls, and srun ends by itself if the step cannot start.
milliseconds login_timeout(const config::Host& host, const Connector& connector) {
  if (host.step) return std::max(kSchedulerTimeout, connector.host_timeout);
  return host.is_pod && connector.plan.host_timeout.is_default() ? kSchedulerTimeout
                                                                 : connector.host_timeout;
}

}  // namespace

HostConnection::HostConnection(Connector& connector, config::Host host, Handlers handlers)
    : connector_(connector),
      host_(std::move(host)),
      handlers_(std::move(handlers)),
      timer_(connector.loop) {}

void HostConnection::connect(Purpose purpose) {
  drop();
  purpose_ = purpose;
  is_open_ = true;
  login_ = {.is_booting = host_.is_pod};
  connection_.clear();
  last_heard_ = Clock::now();
  if (purpose == Purpose::new_agent) step_ = connector_.progress.begin("connecting to", host_.name);
  join_queue();
}

void HostConnection::join_queue() {
  place_ = connector_.logins.join([this] { log_in(); });
}

void HostConnection::log_in() {
  if (login_.tries++ == 0) login_.last_try_at = Clock::now() + login_timeout(host_, connector_);
  login_.tried_at = Clock::now();
  login_.stream_ended = false;
  login_.transport_end.reset();
  delivery_.reset();
  try {
    auto [near, far] = make_socket_pair();
    transport_ = connector_.start(
        host_, std::move(far), [this](const Problem& problem) { transport_ended(problem); },
        purpose_);
    if (connector_.starts_agent(host_)) return open_channel(std::move(near));
    delivery_.emplace(
        connector_.loop, std::move(near), connector_.agent_images,
        AgentDelivery::Handlers{[this] { logged_in(); },
                                [this](Fd socket) { open_channel(std::move(socket)); },
                                [this](const std::string& fault) { stream_ended(fault); }});
  } catch (const std::exception& error) {
    end_later({}, problem_of(error, Code::login_failed));
  }
}

void HostConnection::logged_in() {
  login_.has_succeeded = true;
  last_heard_ = Clock::now();
  place_.reset();
  if (delivery_ && delivery_->is_sending()) {
    step_ = connector_.progress.begin("sending the agent to", host_.name);
  }
}

void HostConnection::open_channel(Fd socket) {
  logged_in();
  const auto on_frame = [this](std::string_view frame) {
    last_heard_ = Clock::now();
    if (!std::exchange(login_.has_greeted, true)) login_.greeted_at = last_heard_;
    step_.reset();
    // The handler may replace the handlers.
    const auto take = handlers_.on_frame;
    take(frame);
  };
  Fd input = duplicate(socket.get());
  channel_.emplace(
      connector_.loop, std::move(input), std::move(socket),
      link::Channel::Handlers{on_frame, [this](const std::string& fault) { stream_ended(fault); }});
  channel_->expect_greeting();
}

void HostConnection::discount(Clock::duration time) {
  last_heard_ = std::min(Clock::now(), last_heard_ + time);
}

void HostConnection::discount_waiting() {
  const Clock::time_point timeout_at = Clock::now() + connector_.host_timeout;
  // A step on this host has a channel from the start.
  const bool has_started = host_.is_local ? login_.has_greeted : login_.has_succeeded;
  if (host_.step && !has_started && timeout_at < login_.last_try_at) {
    last_heard_ = Clock::now();
    const milliseconds timeout = login_timeout(host_, connector_);
    if (last_heard_ + timeout - login_.last_try_at >= connector_.host_timeout) {
      connector_.warn_of_wait("Slurm has not started the step on " + host_.name + " yet", timeout);
    }
  }
  if (transport_ && transport_->awaits_login()) last_heard_ = Clock::now();
  if (channel_) return;
  if (connector_.prompts.is_open()) login_.last_try_at = timeout_at;
  const bool awaits_pod = host_.is_pod && !login_.has_succeeded && timeout_at < login_.last_try_at;
  if (connector_.prompts.is_open() || !transport_ || awaits_pod) last_heard_ = Clock::now();
}

// ssh does not tell when it has logged in. But a shell that a login script has started in place of
// the command ends with its input, and ssh then reports that shell's exit and no failure of its
// own.
void HostConnection::time_out(Problem problem) {
  if (login_.silence) return;
  if (login_.has_succeeded || !delivery_ || !transport_ || host_.step)
    return end(std::move(problem));
  // Of a login script that only waits, libssh2 alone can tell.
  if (transport_->name() != "libssh2") {
    problem.fix = "check that the host is up and no login script waits, or raise --host-timeout";
  }
  login_.silence = problem;
  delivery_->close();
  if (login_.transport_end) return transport_ended(Problem(*login_.transport_end));
  end_later(kLoginScriptTimeout, std::move(problem));
}

void HostConnection::send(std::string_view frame, bool may_overtake) {
  if (channel_) may_overtake ? channel_->send(frame) : channel_->send_bulk(frame);
}

void HostConnection::close() {
  if (!is_open_) return;
  if (channel_) return channel_->close_output();
  drop();
  end_later({}, {Code::link_lost, "the link was closed before its agent started"});
}

void HostConnection::drop() {
  is_open_ = false;
  timer_.cancel();
  step_.reset();
  place_.reset();
  // One of the delivery's handlers may be running, so the next login destroys it.
  if (delivery_) delivery_->close();
  connection_ = transport_name();
  transport_.reset();
  channel_.reset();
}

void HostConnection::stream_ended(const std::string& fault) {
  login_.stream_ended = true;
  login_.has_misbehaved = !fault.empty();
  if (!fault.empty()) return end({Code::link_lost, fault});
  if (login_.transport_end) return retry_or_end(*login_.transport_end);
  end_later(kReasonTimeout, {Code::link_lost, "the link to its agent was closed"});
}

void HostConnection::transport_ended(const Problem& problem) {
  if (login_.silence) {
    if (problem.code != Code::session_ended) return end(*login_.silence);
    return end(
        {Code::login_failed,
         fmt::format("the login worked, but its shell did not run Platoon's command in {:g} s",
                     connector_.plan.host_timeout.value.count()),
         kLoginScriptFix});
  }
  login_.transport_end = problem;
  if (login_.stream_ended) retry_or_end(problem);
}

void HostConnection::retry_or_end(Problem problem) {
  login_.is_booting |= problem.code == Code::name_unknown;
  const bool may_pass =
      problem.may_retry() || (problem.code == Code::connection_refused && login_.is_booting);
  const milliseconds pause = pause_after(login_.tries);
  if (login_.has_succeeded || !may_pass || purpose_ != Purpose::new_agent ||
      Clock::now() + pause > login_.last_try_at) {
    return end(std::move(problem));
  }
  const milliseconds timeout = login_timeout(host_, connector_);
  if (host_.is_pod || problem.code == Code::host_starting) {
    connector_.warn_of_wait(host_.name + " has not started yet", timeout);
  } else if (problem.code == Code::name_unknown) {
    connector_.warn_of_wait("cannot find the address of " + host_.name + " yet", timeout);
  }
  connection_ = transport_name();
  transport_.reset();
  place_.reset();
  last_heard_ = Clock::now();
  timer_.start(pause, [this] { join_queue(); });
}

void HostConnection::end_later(Clock::duration delay, Problem problem) {
  timer_.start(delay, [this, problem = std::move(problem)] { end(problem); });
}

void HostConnection::end(Problem problem) {
  drop();
  // The advice for such an end concerns the login, which has worked.
  if (login_.has_succeeded && problem.code == Code::session_ended) problem.fix.clear();
  if (delivery_ && login_.tries > 0 && !login_.has_greeted) {
    problem = delivery_->obstacle().value_or(problem);
    // A login that refuses, as nologin does, often says why on standard output.
    if (!login_.has_succeeded && !delivery_->login_output().empty()) {
      problem.what += "\nits login printed: " + delivery_->login_output();
      problem.fix_starts_line = true;
    }
  }
  handlers_.on_end(problem);
}

}  // namespace platoon::launcher
