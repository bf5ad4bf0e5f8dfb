#pragma once

// Adds context to the library's errors, while letting an exception from the user's interrupt check
// reach the user unchanged.

#include <exception>
#include <functional>
#include <string>

#include <platoon/error.hpp>

#include "collectives/waiting/waiter.hpp"

namespace platoon::worker {

// Wraps whatever the user's check throws in an Interruption, which `with_error_prefix` unwraps.
inline std::function<void()> wrap_interrupt_check(std::function<void()> check) {
  return [check = std::move(check)] {
    try {
      if (check) check();
    } catch (...) {
      throw collectives::Interruption{std::current_exception()};
    }
  };
}

// Runs `work`, and turns its failure into an Error that begins with `preface()`. An exception from
// the user's interrupt check passes unchanged.
auto with_error_prefix(const auto& preface, const auto& work) {
  try {
    return work();
  } catch (const collectives::Interruption& interruption) {
    std::rethrow_exception(interruption.thrown);
  } catch (const std::exception& error) {
    throw Error(preface() + ": " + error.what());
  }
}

}  // namespace platoon::worker
