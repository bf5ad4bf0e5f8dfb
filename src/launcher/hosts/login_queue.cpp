#include "launcher/hosts/login_queue.hpp"

namespace platoon::launcher {
namespace {

// A login that takes longer is waiting for a dead host, and must not hold up the others.
constexpr std::chrono::seconds kSlowLogin{2};

}  // namespace

LoginQueue::LoginQueue(EventLoop& loop, std::function<bool()> is_held)
    : is_held_(std::move(is_held)), timer_(loop) {}

LoginQueue::Place LoginQueue::join(Callback log_in) {
  Place place(new Callback(std::move(log_in)), [this](const Callback* callback) {
    delete callback;
    advance();
  });
  waiting_.push_back(place);
  advance();
  return place;
}

void LoginQueue::advance() {
  if (!waiting_.empty()) timer_.start({}, [this] { admit(); });
}

void LoginQueue::admit() {
  const Clock::time_point now = Clock::now();
  std::erase_if(under_way_, [&](const Login& login) {
    return login.place.expired() || now - login.begun >= kSlowLogin;
  });
  if (is_held_()) return;
  while (!waiting_.empty() && under_way_.size() < kAtOnce) {
    const Place place = waiting_.front().lock();
    waiting_.pop_front();
    if (!place) continue;
    under_way_.push_back({place, now});
    (*place)();
  }
  if (waiting_.empty() || timer_.pending()) return;
  timer_.start(under_way_.front().begun + kSlowLogin - now, [this] { admit(); });
}

}  // namespace platoon::launcher
