#pragma once

// Keeps a forked child, such as a data loader's, from using or destroying its parent's resources.

#include <memory>

namespace platoon::collectives {

// Detects, at the cost of one load, that the process has forked since the guard was made. A child
// has copies of the library's locks, sockets and shared mappings but none of its threads, so it
// must not touch any of them.
class ForkGuard {
 public:
  ForkGuard();
  bool in_child() const { return forks_ != forks_at_start_; }

 private:
  static inline unsigned forks_ = 0;
  unsigned forks_at_start_;
};

// Returns a shared pointer that does not destroy the object in a forked child.
template <class T>
std::shared_ptr<T> share_until_fork(std::unique_ptr<T> object) {
  return {object.release(), [guard = ForkGuard()](T* released) {
            if (!guard.in_child()) delete released;
          }};
}

}  // namespace platoon::collectives
