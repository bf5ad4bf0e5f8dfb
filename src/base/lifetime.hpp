#pragma once

// The rule for callbacks in all of Platoon: destroying an owner cancels its callbacks. Timer,
// AsyncFd, Listener, Mailbox, Child and link::Channel keep the rule for whoever holds them, and
// their callbacks may destroy them. Lifetime keeps the rule for a callback given to anything else.

#include <memory>
#include <utility>

namespace platoon {

// A member of the object whose callbacks it guards. For one thread only.
class Lifetime {
 public:
  Lifetime() = default;
  Lifetime(const Lifetime&) = delete;

  // Expires when the owner is destroyed.
  std::weak_ptr<void> watch() const { return token_; }

  // Wraps `callback` so that it does nothing once the owner has been destroyed.
  auto guard(auto callback) const {
    return [owner = watch(), callback = std::move(callback)](auto&&... arguments) {
      if (!owner.expired()) callback(std::forward<decltype(arguments)>(arguments)...);
    };
  }

 private:
  const std::shared_ptr<void> token_ = std::make_shared<char>();
};

}  // namespace platoon
