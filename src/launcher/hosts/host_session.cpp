#include "launcher/hosts/host_session.hpp"

#include "base/wire.hpp"

namespace platoon::launcher {
namespace {

// In heartbeats. The first is of silence, and the second is the wait for Resumed.
constexpr double kRedialAfter = 2.5;
constexpr int kHandOverTimeout = 4;

}  // namespace

HostSession::HostSession(Connector& connector, const config::Host& host, Handlers handlers)
    : connector_(connector),
      handlers_(std::move(handlers)),
      connection_(std::make_unique<HostConnection>(connector, host, connection_handlers())),
      target_{host} {}

HostConnection::Handlers HostSession::connection_handlers() {
  return {[this](std::string_view frame) { take_frame(frame); },
          [this](const Problem& problem) { connection_ended(problem); }};
}

void HostSession::connect() {
  drop();
  stream_ =
      std::make_shared<link::ResumableStream>([this](std::string_view frame, bool may_overtake) {
        connection_->send(frame, may_overtake);
      });
  generation_ = 0;
  connection_->connect(HostConnection::Purpose::new_agent);
}

void HostSession::make_resumable() {
  if (!has_greeted() || host().is_local || stream_->has_begun()) return;
  stream_->begin();
  if (connector_.starts_agent(host()) || host().step) return send(link::KeepLink{});
  state_ = State::up;
  target_.login_time = connection_->login_time();
  last_heard_ = connection_->last_heard();
  target_.request = {random_id(24), random_id(32)};
  send(link::KeepLink{target_.request.name, target_.request.secret});
}

void HostSession::send(const link::ToAgent& message) {
  if (!is_open() || state_ == State::closing) return;
  std::optional<link::ResumableStream::QueueId> queue;
  if (const auto* frame = std::get_if<link::TunnelFrame>(&message))
    queue = link::ResumableStream::queue_of_tunnel(frame->tunnel);
  stream_->send(link::encode(message), queue);
}

void HostSession::take_frame(std::string_view frame) {
  if (state_ == State::handing_over) {
    // The second agent's last heartbeats come first.
    const link::ToLauncher message = link::decode_to_launcher(frame);
    if (const auto* resumed = std::get_if<link::Resumed>(&message)) take_resumed(*resumed);
    return;
  }
  last_heard_ = Clock::now();
  is_redialling_hopeless_ = false;
  redialer_.reset();
  refusal_.reset();
  if (connection() == "ssh") acknowledge_soon();
  // The handler may begin a new link.
  const std::shared_ptr<link::ResumableStream> stream = stream_;
  stream->receive(frame, [this](std::string_view bytes) {
    const link::ToLauncher message = link::decode_to_launcher(bytes);
    if (const auto* hello = std::get_if<link::Hello>(&message)) {
      target_.own_name = hello->host_name;
      machine_ = hello->machine;
    }
    handlers_.on_message(message);
  });
}

// A jump host's sshd sends no second small packet until the first is acknowledged (Nagle's
// algorithm), and this host's TCP waits 40 ms to do that, unless it has data to send. Only ssh
// uses jump hosts. The timer makes one answer serve all the frames of a read.
void HostSession::acknowledge_soon() {
  if (acknowledgement_.pending()) return;
  acknowledgement_.start({}, [this] {
    if (state_ == State::up) stream_->acknowledge();
  });
}

void HostSession::take_resumed(const link::Resumed& resumed) {
  if (!stream_->can_resume(resumed.received))
    throw wire::Malformed("its agent has lost count of the link");
  state_ = State::up;
  redialer_.reset();
  break_.reset();
  stream_->resume(resumed.received);
  const Clock::time_point before = std::exchange(last_heard_, Clock::now());
  if (handlers_.on_resumed) handlers_.on_resumed(last_heard_ - before);
}

void HostSession::connection_ended(const Problem& problem) {
  // Only SSH tells the end of the program from that of the connection.
  const bool has_agent_ended =
      problem.code == Problem::Code::session_ended && connection() != "rsh";
  const bool may_resume =
      (state_ == State::up && !has_agent_ended) || state_ == State::handing_over;
  if (!may_resume || connection_->has_misbehaved() || !stream_->received()) return end(problem);
  if (state_ == State::up) break_ = problem;
  state_ = State::broken;
  stream_->suspend();
  if (!redialer_ && !refusal_) redial();
}

void HostSession::check() {
  if (!is_resumable()) return connection_->discount_waiting();
  const Clock::time_point now = Clock::now();
  const bool is_due = state_ == State::handing_over
                          ? now - handed_over_at_ > kHandOverTimeout * connector_.heartbeat
                          : now - last_heard_ > kRedialAfter * connector_.heartbeat;
  if (is_due && state_ != State::closing && !redialer_ && !is_redialling_hopeless_ &&
      stream_->received())
    redial();
}

void HostSession::redial() {
  const auto on_hopeless = [this](const Problem& problem, bool has_agent_gone) {
    redialer_.reset();
    is_redialling_hopeless_ = true;
    // A connection that is only silent may yet come back, or tell how the agent has ended.
    if (has_agent_gone && state_ != State::up) return end(break_.value_or(problem));
    // The host is lost only once its agent has given up too, or a restart would run beside it.
    if (!has_agent_gone) refusal_ = problem;
  };
  // ssh's shared connection is as silent as the link that runs in it.
  using Purpose = HostConnection::Purpose;
  redialer_.emplace(
      connector_, target_, state_ == State::broken ? Purpose::resuming : Purpose::bypassing,
      Redialer::Handlers{[this](auto connection) { take_over(std::move(connection)); },
                         on_hopeless});
}

void HostSession::take_over(std::unique_ptr<HostConnection> connection) {
  redialer_.reset();
  stream_->suspend();
  connection_->drop();
  connection_ = std::move(connection);
  connection_->set_handlers(connection_handlers());
  state_ = State::handing_over;
  handed_over_at_ = Clock::now();
  const link::HandOver request{++generation_, stream_->received().value_or(0)};
  connection_->send(link::encode(link::ToAgent(request)), /*may_overtake=*/true);
}

void HostSession::discount(Clock::duration time) {
  connection_->discount(time);
  last_heard_ = std::min(Clock::now(), last_heard_ + time);
}

std::optional<Problem> HostSession::failed_login() const {
  if (state_ != State::broken) return std::nullopt;
  return redialer_ ? redialer_->problem() : refusal_;
}

void HostSession::time_out(Problem problem) {
  if (!is_resumable()) return connection_->time_out(std::move(problem));
  if (const std::optional<Problem> failed = failed_login()) {
    problem = Problem::quoting(
        problem.code,
        problem.what + " since its connection broke; a new login failed: " + failed->what,
        refusal_ ? refusal_->fix : problem.fix);
  }
  end(problem);
}

// To an agent that can resume, the end of its input is no order to leave.
void HostSession::close() {
  if (!is_resumable()) return connection_->close();
  send(link::Goodbye{});
  if (state_ == State::up) state_ = State::closing;
}

void HostSession::drop() {
  state_ = State::plain;
  redialer_.reset();
  break_.reset();
  refusal_.reset();
  is_redialling_hopeless_ = false;
  connection_->drop();
}

void HostSession::end(const Problem& problem) {
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): `drop` may destroy the original
  const Problem reason = problem;
  drop();
  handlers_.on_end(reason);
}

}  // namespace platoon::launcher
