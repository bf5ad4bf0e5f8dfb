#pragma once

// The exception that every failure of the library throws.

#include <stdexcept>

#include <platoon/detail.hpp>

namespace platoon {

// Its text names the rank, its host and the cause.
class PLATOON_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace platoon
