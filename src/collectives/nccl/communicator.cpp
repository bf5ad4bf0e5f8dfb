#include "collectives/nccl/communicator.hpp"

#include <exception>
#include <future>
#include <stdexcept>
#include <thread>
#include <utility>

#include <fmt/core.h>

#include "base/text.hpp"
#include "collectives/common/threads.hpp"

namespace platoon::collectives::nccl {
namespace {

constexpr std::chrono::seconds kGraceAfterError{3};
// How long an abort waits for another thread to return from NCCL. A thread that takes longer is
// waiting for a dead peer. NCCL does not promise that an abort is safe then, but nothing else
// unblocks that thread.
constexpr std::chrono::seconds kTimeToLeave{1};

Handle initialise(const cuda::CudaDevice& device, const UniqueId& id, int rank, int size) {
  const cuda::ContextGuard context_guard(device);
  Config config;
  Handle handle = nullptr;
  Result result = library().CommInitRankConfig(&handle, size, id, rank, &config);
  while (result == Result::in_progress) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    Comm::check(library().CommGetAsyncError(handle, &result));
  }
  Comm::check(result);
  return handle;
}

}  // namespace

UniqueId Comm::make_unique_id() {
  UniqueId id{};
  check(library().GetUniqueId(&id));
  return id;
}

// NCCL's initialisation cannot be stopped if a peer dies, so it runs on a detached thread that can
// be abandoned.
void Comm::connect(const cuda::CudaDevice& device, const UniqueId& id, int rank, int size,
                   const std::function<bool()>& should_give_up) {
  std::packaged_task<Handle()> task([=] { return initialise(device, id, rank, size); });
  std::future<Handle> handle = task.get_future();
  {
    const BlockedSignals for_the_thread;
    std::thread(std::move(task)).detach();
  }
  const auto has_ended = [&] {
    return handle.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  };
  wait_([&] { return has_ended() || (should_give_up && should_give_up()); });
  if (!has_ended()) return;
  handle_ = handle.get();
  if (is_aborted_) abort();
}

void Comm::submit(const std::function<void(Handle)>& calls) {
  std::unique_lock lock(mutex_);
  Handle handle = handle_;
  if (handle == nullptr) throw std::runtime_error("NCCL has been aborted");
  check(library().GroupStart());
  std::exception_ptr refusal;
  try {
    calls(handle);
  } catch (...) {
    refusal = std::current_exception();
  }
  const Result ended = library().GroupEnd();
  lock.unlock();
  // The error may be an earlier, asynchronous one, such as a dead peer. Waiting gives the worker
  // time to fail with a better explanation.
  if (refusal || ended != Result::success) wait_([this] { return state() == Result::success; });
  if (refusal) std::rethrow_exception(refusal);
  check(ended);
}

void Comm::check(Result result) {
  if (result == Result::success || result == Result::in_progress) return;
  const std::string_view detail = trim(library().GetLastError(nullptr));
  throw std::runtime_error(fmt::format("NCCL says: {}{}{}. For more, add -e NCCL_DEBUG=WARN",
                                       library().GetErrorString(result), detail.empty() ? "" : ": ",
                                       detail));
}

Result Comm::state() {
  // Do not block on the mutex, because its holder may be waiting for a peer.
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return Result::in_progress;
  Handle handle = handle_;
  if (handle == nullptr) throw std::runtime_error("NCCL has been aborted");
  Result state = Result::success;
  check(library().CommGetAsyncError(handle, &state));
  if (state == Result::success || state == Result::in_progress) return state;
  const auto now = std::chrono::steady_clock::now();
  if (!failed_at_) failed_at_ = now;
  if (now - *failed_at_ >= kGraceAfterError) check(state);
  return state;
}

void Comm::abort() {
  is_aborted_ = true;
  std::unique_lock lock(mutex_, kTimeToLeave);
  Handle released = handle_.exchange(nullptr);
  lock = {};
  if (released != nullptr) library().CommAbort(released);
}

}  // namespace platoon::collectives::nccl
