#pragma once

#include <chrono>
#include <memory>

#include <platoon/error.hpp>

namespace platoon {

// An operation that runs while the caller does something else. Its buffers belong to the library
// until a wait has returned true or thrown.
class PLATOON_API [[nodiscard]] Handle {
 public:
  // A handle with no operation counts as finished.
  Handle() noexcept;
  Handle(Handle&& other) noexcept;
  Handle& operator=(Handle&& other) noexcept;
  // Leaves an unfinished operation running. While an exception unwinds, its buffers are about to go
  // too, so the operation is cancelled instead, which fails the worker.
  ~Handle();

  // Both throw Error if the operation failed. A timeout of zero only looks.
  void wait();
  bool wait_for(std::chrono::nanoseconds timeout);

 private:
  friend detail::Access;
  struct PLATOON_INTERNAL State;
  PLATOON_INTERNAL explicit Handle(std::unique_ptr<State> state) noexcept;

  std::unique_ptr<State> state_;
};

}  // namespace platoon
