#include "launcher/hosts/redialer.hpp"

#include <bit>

namespace platoon::launcher {
namespace {

// In heartbeats: how long an agent that is slow to answer is spared further logins.
constexpr int kPauseAfterLogin = 5;

}  // namespace

Redialer::Redialer(Connector& connector, Target target, HostConnection::Purpose purpose,
                   Handlers handlers)
    : connector_(connector),
      target_(std::move(target)),
      purpose_(purpose),
      handlers_(std::move(handlers)),
      questions_allowed_(connector.prompts.allow()),
      timer_(connector.loop) {
  dial();
}

// A login that began in an outage is stuck in TCP's back-off, but one may also just be slow. So
// every second login gets twice as long as the usual, every fourth four times, and so on.
void Redialer::dial() {
  timer_.start(connector_.heartbeat, [this] { dial(); });
  const Clock::time_point now = Clock::now();
  // A login that has asked a question is under way, however long the answer takes.
  if (connector_.prompts.is_open()) {
    next_dial_at_ = now + kPauseAfterLogin * connector_.heartbeat;
  }
  if (now < next_dial_at_) return;
  dials_.remove_if([now](const Dial& one) { return one.expires_at < now; });
  const Clock::duration usual =
      std::clamp<Clock::duration>(target_.login_time, connector_.heartbeat,
                                  std::max(connector_.heartbeat, connector_.host_timeout / 3));
  const int doublings = std::min(std::countr_zero(dialled_++), 10);
  const auto place = dials_.insert(dials_.end(), {nullptr, now + (2 << doublings) * usual});
  next_dial_at_ = now + usual;
  const auto on_end = [this, place](const Problem& problem) {
    if (problem.is_refusal) return give_up(problem, /*has_agent_gone=*/false);
    problem_ = problem;
    place->expires_at = next_dial_at_ = {};
  };
  place->connection = std::make_unique<HostConnection>(
      connector_, target_.host,
      HostConnection::Handlers{[this, place](std::string_view frame) {
                                 receive(place, link::decode_to_launcher(frame));
                               },
                               on_end});
  place->connection->connect(purpose_);
}

void Redialer::receive(DialPlace dial, const link::ToLauncher& message) {
  if (const auto* hello = std::get_if<link::Hello>(&message)) {
    if (hello->host_name != target_.own_name) {
      problem_ = {Problem::Code::link_lost, "a new login has led to " + hello->host_name +
                                                ", and not to " + target_.own_name};
      return dial->connection->drop();
    }
    next_dial_at_ = Clock::now() + kPauseAfterLogin * connector_.heartbeat;
    dial->connection->send(link::encode(link::ToAgent(link::Request{1, target_.request})), true);
  }
  const auto* reply = std::get_if<link::Reply>(&message);
  if (reply == nullptr) return;
  if (const auto* problem = std::get_if<Problem>(&reply->body)) return give_up(*problem, true);
  const auto on_found = handlers_.on_found;
  on_found(std::move(dial->connection));
}

// From a timer, since a connection must outlive its handlers.
void Redialer::give_up(const Problem& problem, bool has_agent_gone) {
  timer_.start({}, [on_hopeless = handlers_.on_hopeless, problem, has_agent_gone] {
    on_hopeless(problem, has_agent_gone);
  });
}

}  // namespace platoon::launcher
