#pragma once

// The exception for a mistake in the user's arguments or configuration.

#include <stdexcept>

namespace platoon::config {

// The launcher exits with 2. The message is complete, but for the prefix "platoon: ".
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace platoon::config
