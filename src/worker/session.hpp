#pragma once

// What a Worker's calls other than collectives have in common: access to the job and its
// controller, the interrupt check, and the wording of errors. A failure of such a call, unlike that
// of a collective, leaves the worker usable.

#include <functional>
#include <memory>
#include <string_view>

#include "collectives/engine/engine.hpp"
#include "worker/interrupts.hpp"
#include "worker/worker_job.hpp"

namespace platoon::worker {

using collectives::Clock;
using collectives::deadline_after;

class WorkerSession {
 public:
  WorkerSession(std::shared_ptr<collectives::Engine> engine, std::function<void()> interrupt_check)
      : engine_(std::move(engine)),
        interrupt_check_(wrap_interrupt_check(std::move(interrupt_check))) {}

  const std::shared_ptr<collectives::Engine>& engine() const { return engine_; }
  const collectives::RankMap& rank_map() const { return engine_->context().rank_map; }
  WorkerJob& job() const { return static_cast<WorkerJob&>(*engine_->context().job); }

  // Runs `work`, and turns any failure into an Error that names `action`, the rank and its host.
  auto attempt(std::string_view action, const auto& work) const {
    return with_error_prefix([&] { return failed(action); }, work);
  }

  // Call these two only within `attempt`. `call` sends a request to the controller thread. If an
  // interrupt ends the call just as the response arrives, `on_late_reply` gets that response.
  void check_for_interrupt() const { interrupt_check_(); }
  controller::Response call(controller::RequestBody body, const controller::Payload& payload = {},
                            Clock::time_point deadline = Clock::time_point::max(),
                            std::function<void(controller::Response)> on_late_reply = {}) const;

 private:
  std::string failed(std::string_view action) const;

  std::shared_ptr<collectives::Engine> engine_;
  const std::function<void()> interrupt_check_;
};

}  // namespace platoon::worker
