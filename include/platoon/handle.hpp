#pragma once

// The handle of an asynchronous operation, which Group::async starts.

#include <chrono>
#include <memory>

#include <platoon/error.hpp>

namespace platoon {

// The operation's buffers belong to the library until a wait has finished or thrown.
class PLATOON_API [[nodiscard]] Handle {
 public:
  // A handle with no operation counts as finished.
  Handle() noexcept;
  Handle(Handle&& other) noexcept;
  Handle& operator=(Handle&& other) noexcept;
  // Leaves an unfinished operation running. During stack unwinding, however, the buffers are about
  // to be destroyed too, so the operation is cancelled, which fails the worker.
  ~Handle();

  // Both throw Error if the operation failed. `wait_for` returns whether it has finished, and with
  // a timeout of zero it does not block.
  void wait();
  bool wait_for(std::chrono::nanoseconds timeout);

 private:
  friend detail::Access;
  struct PLATOON_INTERNAL State;
  PLATOON_INTERNAL explicit Handle(std::unique_ptr<State> state) noexcept;

  std::unique_ptr<State> state_;
};

}  // namespace platoon
