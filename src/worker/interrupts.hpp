#pragma once

#include <exception>
#include <functional>
#include <string>

#include <platoon/error.hpp>

#include "collectives/waiting/waiter.hpp"

namespace platoon::worker {

// The user's check, made safe to call below `explaining_failure`.
inline std::function<void()> wrap_interrupt_check(std::function<void()> check) {
  return [check = std::move(check)] {
    try {
      if (check) check();
    } catch (...) {
      throw collectives::Interruption{std::current_exception()};
    }
  };
}

// Turns a failure of `work` into an Error that begins with `preface()`. What the user's interrupt
// check threw passes unchanged.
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
