#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "collectives/engine/engine.hpp"
#include "worker/interrupts.hpp"
#include "worker/worker_job.hpp"

namespace platoon::worker {

using collectives::Clock;
using collectives::deadline_after;

// What a Worker's calls share, other than the collectives: the job, and how they wait and fail.
// Their failures, unlike a collective's, leave the worker usable.
class WorkerSession {
 public:
  WorkerSession(std::shared_ptr<collectives::Engine> engine, std::function<void()> interrupt_check)
      : engine_(std::move(engine)),
        interrupt_check_(wrap_interrupt_check(std::move(interrupt_check))) {}

  const std::shared_ptr<collectives::Engine>& engine() const { return engine_; }
  const collectives::RankMap& rank_map() const { return engine_->context().rank_map; }
  WorkerJob& job() const { return static_cast<WorkerJob&>(*engine_->context().job); }

  // Turns any failure into an Error that names `deed`, the rank and its host.
  auto attempt(std::string_view action, const auto& work) const {
    return with_error_prefix([&] { return failed(action); }, work);
  }

  // These two belong within `attempt`.
  void check_for_interrupt() const { interrupt_check_(); }
  controller::Response call(controller::RequestBody body, const controller::Payload& payload = {},
                            Clock::time_point deadline = Clock::time_point::max(),
                            std::function<void(controller::Response)> on_unwanted = {}) const;

 private:
  std::string failed(std::string_view action) const;

  std::shared_ptr<collectives::Engine> engine_;
  const std::function<void()> interrupt_check_;
};

}  // namespace platoon::worker
