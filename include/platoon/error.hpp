#pragma once

#include <stdexcept>

#include <platoon/detail.hpp>

namespace platoon {

// What every failure of the library throws. The text names the rank, its host and the cause.
class PLATOON_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace platoon
