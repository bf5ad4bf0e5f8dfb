#include "collectives/nccl/communicator.hpp"

#include <exception>
#include <stdexcept>
#include <utility>

#include <fmt/core.h>

#include "base/text.hpp"

namespace platoon::collectives::nccl {
namespace {

constexpr std::chrono::seconds kGraceAfterError{3};

}  // namespace

std::string Comm::make_unique_id() {
  UniqueId id{};
  check(library().GetUniqueId(&id));
  return {id.bytes, sizeof id};
}

void Comm::connect(const std::string& unique_id, int rank, int size) {
  UniqueId id{};
  unique_id.copy(id.bytes, sizeof id);
  Config config;
  std::unique_lock lock(mutex_);
  check(library().CommInitRankConfig(&handle_, size, id, rank, &config));
  lock.unlock();
  queue_.wait_until([this] { return is_settled(); });
}

void Comm::submit(const std::function<void(Handle)>& calls) {
  std::unique_lock lock(mutex_);
  if (handle_ == nullptr) throw std::runtime_error("NCCL has been aborted");
  check(library().GroupStart());
  std::exception_ptr refusal;
  try {
    calls(handle_);
  } catch (...) {
    refusal = std::current_exception();
  }
  const Result ended = library().GroupEnd();
  lock.unlock();
  // A call also returns an earlier, asynchronous error, and the wait finds the better word for
  // that.
  queue_.wait_until([this] { return is_settled(); });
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
  // Where NCCL_COMM_BLOCKING overrides the mode, the holder may be there for long.
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return Result::in_progress;
  if (handle_ == nullptr) throw std::runtime_error("NCCL has been aborted");
  Result state = Result::success;
  check(library().CommGetAsyncError(handle_, &state));
  if (state == Result::success || state == Result::in_progress) return state;
  const auto now = std::chrono::steady_clock::now();
  if (!failed_at_) failed_at_ = now;
  if (now - *failed_at_ >= kGraceAfterError) check(state);
  return state;
}

void Comm::abort() {
  std::unique_lock lock(mutex_);
  Handle doomed = std::exchange(handle_, nullptr);
  lock.unlock();
  if (doomed != nullptr) library().CommAbort(doomed);
}

}  // namespace platoon::collectives::nccl
