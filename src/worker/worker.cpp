// Implements the public Worker, apart from the collectives that it inherits from Group.

#include <limits>
#include <mutex>

#include <fmt/core.h>
#include <platoon/worker.hpp>

#include "collectives/access.hpp"
#include "worker/central_parameters.hpp"
#include "worker/packing.hpp"
#include "worker/session.hpp"
#include "worker/subgroups.hpp"
#include "worker/worker_job.hpp"

namespace platoon {
namespace {

std::string timeout_message(std::string_view awaited, std::chrono::duration<double> timeout) {
  return fmt::format("{} did not come within {:g} s; check the controller, or raise the timeout",
                     awaited, timeout.count());
}

}  // namespace

struct Worker::State {
  State(const Group& world, const std::function<void()>& interrupt_check)
      : session(detail::Access::engine_of(world), interrupt_check) {}

  controller::Response take_batch(collectives::Clock::time_point deadline) {
    const bool is_child = session.engine()->in_forked_child();
    if (!is_child) {
      const std::lock_guard lock(mutex);
      if (!early_batches.empty()) {
        controller::Response kept = std::move(early_batches.back());
        early_batches.pop_back();
        return kept;
      }
    }
    return session.call(controller::TakeBatch{}, {}, deadline, [&](controller::Response unwanted) {
      if (is_child || !std::holds_alternative<controller::Batch>(unwanted.reply)) return;
      const std::lock_guard lock(mutex);
      early_batches.push_back(std::move(unwanted));
    });
  }

  worker::WorkerSession session;
  worker::Subgroups subgroups{session};
  param_sync::CentralParameters central{
      std::make_unique<param_sync::CentralParameters::State>(session)};
  // Minibatches that arrived just as their call was interrupted, kept for the next call. A forked
  // child leaves them to its parent.
  std::mutex mutex;
  std::vector<controller::Response> early_batches;
};

Worker::Worker() : Worker(nullptr) {}

// NOLINTNEXTLINE(performance-unnecessary-value-param): programs are linked against this signature
Worker::Worker(std::function<void()> interrupt_check)
    : Group(worker::join([] { return worker::join_launched_job(); }, interrupt_check)),
      state_(std::make_unique<State>(*this, interrupt_check)) {}

Worker::~Worker() { close(); }

void Worker::close() { state_->session.engine()->close(); }

int Worker::global_rank() const { return rank(); }

int Worker::global_size() const { return size(); }

int Worker::local_rank() const { return state_->session.rank_map().local_rank(rank()); }

int Worker::local_size() const { return state_->session.rank_map().local_size(); }

int Worker::device_index() const { return worker::device_index(); }

std::shared_ptr<void> Worker::allocate(std::size_t count, DataType type) {
  collectives::Engine& engine = *state_->session.engine();
  engine.check_process();
  try {
    const std::size_t element = size_of(type);
    if (element == 0 || count > std::numeric_limits<std::size_t>::max() / element) {
      throw Error(fmt::format("cannot allocate {} {}", count, collectives::name_of(type)));
    }
    return engine.context().heap.allocate(count * element);
  } catch (const std::exception& error) {
    throw Error(fmt::format("allocate failed on {}: {}", engine.context().rank_map.describe(rank()),
                            error.what()));
  }
}

Group Worker::group(std::span<const int> ranks) {
  return detail::Access::group_of(state_->subgroups.form({ranks.begin(), ranks.end()}));
}

std::string Worker::request(std::string_view name, std::string_view info,
                            std::chrono::nanoseconds timeout) {
  return state_->session.attempt(fmt::format("the request '{:.80}'", name), [&] {
    if (name.starts_with("platoon-")) throw Error("names that start with platoon- are reserved");
    controller::Response response = state_->session.call(
        controller::Ask{std::string(name), std::string(info)}, {}, worker::deadline_after(timeout));
    auto* answer = std::get_if<controller::Done>(&response.reply);
    if (answer == nullptr) throw Error(timeout_message("the controller's answer", timeout));
    return std::move(answer->value);
  });
}

std::optional<Minibatch> Worker::receive_minibatch(std::chrono::nanoseconds timeout) {
  return state_->session.attempt("receiving a minibatch", [&]() -> std::optional<Minibatch> {
    const controller::Response response = state_->take_batch(worker::deadline_after(timeout));
    if (std::holds_alternative<controller::Ended>(response.reply)) return std::nullopt;
    const auto* batch = std::get_if<controller::Batch>(&response.reply);
    if (batch == nullptr) throw Error(timeout_message("a minibatch", timeout));
    return worker::unpack({batch->layout, response.payload});
  });
}

param_sync::CentralParameters& Worker::central_parameters() { return state_->central; }

}  // namespace platoon
