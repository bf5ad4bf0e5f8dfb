#include "worker/central_parameters.hpp"

#include <algorithm>
#include <optional>

#include <fmt/core.h>

#include "base/text.hpp"
#include "worker/updates.hpp"

namespace platoon::param_sync {
namespace {

using worker::Clock;

std::string describe(const worker::Packing& packing) {
  std::uint64_t elements = 0;
  std::uint64_t digest = 0;
  for (const controller::Segment& segment : packing.segments) {
    elements += segment.count;
    digest = collectives::mix(collectives::mix(digest, segment.type), segment.count);
  }
  return fmt::format("{} of {} in all (digest {:016x})", count_of(packing.segments.size(), "array"),
                     count_of(elements, "element"), digest);
}

}  // namespace

// Locks, refreshes and writes back the store for the length of one call. If the caller already
// holds the lock, this does nothing: CentralParameters::lock has refreshed the values, and `unlock`
// will write them back.
class CentralParameters::State::ScopedAccess {
 public:
  ScopedAccess(State& state, Locking locking)
      : store_(state.store()), is_active_(!state.holds_lock()) {
    has_lock_ = is_active_ && locking == Locking::locked && store_.lock(Clock::time_point::max());
    state.session.job().record_activity();
  }
  ScopedAccess(const ScopedAccess&) = delete;
  ~ScopedAccess() {
    try {
      end();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): an exception is in flight
    }
  }

  void refresh() {
    if (is_active_) store_.refresh();
  }
  void overwrite() {
    if (is_active_) store_.overwrite();
  }
  void commit() {
    if (is_active_) store_.commit(has_lock_);
  }
  void end() {
    if (std::exchange(has_lock_, false)) store_.unlock();
  }

 private:
  worker::CentralStore& store_;
  const bool is_active_;
  bool has_lock_ = false;
};

worker::CentralStore& CentralParameters::State::store() {
  session.engine()->check_process();
  if (!opened_store) {
    opened_store = session.rank_map().spans_hosts() ? worker::make_remote_store(session)
                                                    : worker::make_shared_store(session);
  }
  return *opened_store;
}

std::vector<Buffer> CentralParameters::State::on_host(Buffers local) {
  session.engine()->check_process();
  if (!is_open) throw Error("the central parameters have not been initialised");
  worker::check_alike({local, values});
  std::vector<Buffer> host_buffers(local.begin(), local.end());
  for (std::size_t i = 0; i < host_buffers.size(); ++i) {
    if (!local[i].is_on_gpu()) continue;
    if (!gpu) gpu = collectives::gpu::make_local_work(*session.engine());
    staging.resize(packing.bytes);
    host_buffers[i] = worker::Packing::view(packing.segments[i], staging.data());
  }
  return host_buffers;
}

void CentralParameters::State::copy(Buffers from, Buffers to) {
  for (std::size_t i = 0; i < from.size(); ++i) {
    if (from[i].is_on_gpu() || to[i].is_on_gpu()) {
      gpu->copy(from[i], to[i], [this] { session.check_for_interrupt(); });
    } else if (from[i].data() != to[i].data()) {
      std::copy_n(static_cast<const std::byte*>(from[i].data()), from[i].bytes(),
                  static_cast<std::byte*>(to[i].data()));
    }
  }
}

CentralParameters::CentralParameters(std::unique_ptr<State> state) : state_(std::move(state)) {}
CentralParameters::~CentralParameters() = default;

void CentralParameters::init(std::span<const Buffer> local, std::shared_ptr<Rule> rule) {
  State& state = *state_;
  std::vector<Buffer> host_buffers;
  state.session.attempt("initialising the central parameters", [&] {
    if (!rule) throw Error("they need a rule");
    worker::check_alike({local});
    const worker::Packing packing(local);
    State::ScopedAccess access(state, Locking::locked);
    const std::string first = state.store().declare(describe(packing));
    if (!first.empty() && first != describe(packing)) {
      throw Error(
          fmt::format("they are {}, but this worker has {}; their types and sizes must match",
                      first, describe(packing)));
    }
    state.rule = std::move(rule);
    const bool was_open = state.is_open;
    if (!was_open) {
      state.values = packing.views(state.store().open(packing));
      state.packing = packing;
      state.is_open = true;
    }
    host_buffers = state.on_host(local);
    state.copy(local, host_buffers);
    if (first.empty()) {
      state.copy(host_buffers, state.values);
      state.store().overwrite();
    }
    if (state.holds_lock() ? !was_open : !first.empty()) state.store().refresh();
    access.end();
  });
  state.rule->rebase(host_buffers);
}

// The rule runs outside `attempt`, so that its exceptions reach the caller unchanged.
void CentralParameters::sync(std::span<const Buffer> local, Locking locking) {
  State& state = *state_;
  constexpr std::string_view kAction = "syncing the parameters";
  std::vector<Buffer> host_buffers;
  std::optional<State::ScopedAccess> access;
  state.session.attempt(kAction, [&] {
    state.copy(local, host_buffers = state.on_host(local));
    access.emplace(state, locking).refresh();
  });
  state.rule->update(host_buffers, state.values);
  state.session.attempt(kAction, [&] {
    access->commit();
    access->end();
    state.copy(host_buffers, local);
  });
}

void CentralParameters::copy_to_local(std::span<const Buffer> local, Locking locking) {
  State& state = *state_;
  std::vector<Buffer> host_buffers;
  state.session.attempt("copying the central parameters", [&] {
    host_buffers = state.on_host(local);
    State::ScopedAccess access(state, locking);
    access.refresh();
    state.copy(state.values, host_buffers);
    access.end();
    state.copy(host_buffers, local);
  });
  state.rule->rebase(host_buffers);
}

void CentralParameters::copy_to_central(std::span<const Buffer> local, Locking locking) {
  State& state = *state_;
  std::vector<Buffer> host_buffers;
  state.session.attempt("copying to the central parameters", [&] {
    state.copy(local, host_buffers = state.on_host(local));
    State::ScopedAccess access(state, locking);
    state.copy(host_buffers, state.values);
    access.overwrite();
    access.end();
  });
  state.rule->rebase(host_buffers);
}

std::span<const Buffer> CentralParameters::values() const { return state_->values; }

void CentralParameters::lock() { try_lock_for(std::chrono::nanoseconds::max()); }

bool CentralParameters::try_lock_for(std::chrono::nanoseconds timeout) {
  State& state = *state_;
  return state.session.attempt("taking the lock", [&] {
    worker::CentralStore& store = state.store();
    if (state.holds_lock()) throw Error("this thread holds it already");
    if (!store.lock(worker::deadline_after(timeout))) return false;
    try {
      if (state.is_open) store.refresh();
    } catch (...) {
      store.unlock();
      throw;
    }
    state.holder = std::this_thread::get_id();
    return true;
  });
}

void CentralParameters::unlock() {
  State& state = *state_;
  state.session.attempt("releasing the lock", [&] {
    worker::CentralStore& store = state.store();
    if (state.holder.exchange({}) == std::thread::id()) throw Error("this worker does not hold it");
    try {
      store.commit(true);
    } catch (...) {
      store.unlock();
      throw;
    }
    store.unlock();
  });
}

}  // namespace platoon::param_sync
