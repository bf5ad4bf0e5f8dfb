#include "agent/job_lock.hpp"

#include <system_error>

#include "link/local_socket.hpp"

namespace platoon::agent {
namespace {

constexpr std::chrono::milliseconds kRetryInterval{20};

// The name must stay the same in every release, or their agents would not exclude each other.
std::string name_prefix(const std::string& job_id) { return "platoon-seat-" + job_id + "-"; }

void ask_to_leave(const std::string& name) {
  try {
    link::local_socket::connect(name);
  } catch (const std::system_error&) {
    // The holder has just exited.
  }
}

}  // namespace

JobLock::JobLock(EventLoop& loop, const std::string& job_id, int host, Clock::duration timeout,
                 Handlers handlers)
    : loop_(loop),
      name_(name_prefix(job_id) + std::to_string(host)),
      deadline_(Clock::now() + timeout),
      handlers_(std::move(handlers)),
      timer_(loop) {
  try_to_acquire();
}

void JobLock::try_to_acquire() {
  try {
    listener_.emplace(loop_, link::local_socket::listen(name_), [this](Fd caller) {
      if (link::local_socket::peer_is_this_user(caller.get())) handlers_.on_wanted();
    });
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::address_in_use) throw;
  }
  if (listener_) return handlers_.on_acquired();
  if (Clock::now() >= deadline_) return handlers_.on_timeout();
  timer_.start(kRetryInterval, [this] { try_to_acquire(); });
  if (!std::exchange(has_asked_holder_, true)) ask_to_leave(name_);
}

void JobLock::dismiss_holders(const std::string& job_id) {
  const std::string prefix = name_prefix(job_id);
  for (const std::string& host : link::local_socket::listeners_after(prefix))
    ask_to_leave(prefix + host);
}

}  // namespace platoon::agent
