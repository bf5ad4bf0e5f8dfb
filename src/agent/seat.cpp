#include "agent/seat.hpp"

#include <system_error>

#include "link/local_socket.hpp"
#include "link/worker_socket.hpp"

namespace platoon::agent {
namespace {

namespace protocol = link::worker_socket;

constexpr std::chrono::milliseconds kRetryInterval{20};

}  // namespace

Seat::Seat(EventLoop& loop, const std::string& job_id, int host, Clock::duration patience,
           Handlers handlers)
    : loop_(loop),
      name_("platoon-seat-" + job_id + "-" + std::to_string(host)),
      deadline_(Clock::now() + patience),
      handlers_(std::move(handlers)),
      timer_(loop) {
  try_to_take();
}

void Seat::try_to_take() {
  try {
    listener_.emplace(loop_, link::local_socket::listen(name_));
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::address_in_use) throw;
  }
  if (listener_) {
    watch_for_successor();
    return handlers_.on_taken();
  }
  if (Clock::now() >= deadline_) return handlers_.on_timeout();
  timer_.start(kRetryInterval, [this] { try_to_take(); });
  try {
    if (!std::exchange(has_knocked_, true)) link::local_socket::connect(name_);
  } catch (const std::system_error&) {
    // It has just left.
  }
}

void Seat::watch_for_successor() {
  if (!listener_) return;
  listener_->when_readable([this, listener = listener_->get()] {
    watch_for_successor();
    if (const Fd caller = link::local_socket::accept_this_user(listener)) handlers_.on_successor();
  });
}

}  // namespace platoon::agent
