#include "collectives/common/fork.hpp"

#include <pthread.h>

namespace platoon::collectives {

ForkGuard::ForkGuard() : forks_at_start_(forks_) {
  [[maybe_unused]] static const int registered =
      ::pthread_atfork(nullptr, nullptr, [] { ++forks_; });
}

}  // namespace platoon::collectives
