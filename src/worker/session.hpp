#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "collectives/engine/engine.hpp"
#include "worker/interrupts.hpp"
#include "worker/job.hpp"

namespace platoon::worker {

using collectives::Clock;
using collectives::deadline_after;

// What a Worker's calls share, other than the collectives: the job, and how they wait and fail.
// Their failures, unlike a collective's, leave the worker usable.
class Session {
 public:
  Session(std::shared_ptr<collectives::Engine> engine, std::function<void()> interrupt_check)
      : engine_(std::move(engine)),
        interrupt_check_(marking_interrupts(std::move(interrupt_check))) {}

  const std::shared_ptr<collectives::Engine>& engine() const { return engine_; }
  const collectives::Roster& roster() const { return engine_->context().roster; }
  Job& job() const { return static_cast<Job&>(*engine_->context().job); }

  // Turns any failure into an Error that names `deed`, the rank and its host.
  auto attempt(std::string_view deed, const auto& work) const {
    return explaining_failure([&] { return failed(deed); }, work);
  }

  // These two belong within `attempt`.
  void check_for_interrupt() const { interrupt_check_(); }
  controller::Response call(controller::RequestBody body, const controller::Payload& payload = {},
                            Clock::time_point deadline = Clock::time_point::max(),
                            std::function<void(controller::Response)> on_unwanted = {}) const;

 private:
  std::string failed(std::string_view deed) const;

  std::shared_ptr<collectives::Engine> engine_;
  const std::function<void()> interrupt_check_;
};

}  // namespace platoon::worker
