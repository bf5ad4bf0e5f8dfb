#include "collectives/common/fork.hpp"

#include <pthread.h>

#include <system_error>

namespace platoon::collectives {

ForkGuard::ForkGuard() : forks_at_start_(forks_) {
  static const int error = ::pthread_atfork(nullptr, nullptr, [] { ++forks_; });
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot watch for forks");
}

}  // namespace platoon::collectives
