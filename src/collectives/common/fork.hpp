#pragma once

#include <memory>

namespace platoon::collectives {

// Tells the process that made it from a forked child, at the cost of one load. A child has copies
// of our locks, sockets and shared mappings but none of our threads, so it must touch nothing.
class ForkGuard {
 public:
  ForkGuard();
  bool in_child() const { return forks_ != forks_at_start_; }

 private:
  static inline unsigned forks_ = 0;
  unsigned forks_at_start_;
};

// Shares an object whose destructor a forked child skips.
template <class T>
std::shared_ptr<T> share_until_fork(std::unique_ptr<T> object) {
  return {object.release(), [guard = ForkGuard()](T* released) {
            if (!guard.in_child()) delete released;
          }};
}

}  // namespace platoon::collectives
