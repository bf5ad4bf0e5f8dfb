#include "worker/central_store.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <ctime>

#include "controller/central_copy.hpp"
#include "worker/updates.hpp"

namespace platoon::worker {
namespace {

class SharedStore final : public CentralStore {
 public:
  explicit SharedStore(const WorkerSession& session)
      : session_(session), page_(map("central/header", sizeof(StoreHeader))) {}

  bool lock(Clock::time_point deadline) override {
    const std::uint32_t self = session_.rank_map().rank() + 1;
    for (std::uint32_t holder = 0; !header().holder.compare_exchange_strong(holder, self);
         holder = 0) {
      check_holder(holder);
      const Clock::duration left = deadline - Clock::now();
      if (left <= Clock::duration::zero()) return false;
      const timespec limit{
          0, std::min<Clock::duration>(left, collectives::kInspectionInterval).count()};
      ::syscall(SYS_futex, &header().holder, FUTEX_WAIT, holder, &limit, nullptr, 0);
      if (Clock::now() < next_inspection_) continue;
      next_inspection_ = Clock::now() + collectives::kInspectionInterval;
      session_.check_for_interrupt();
    }
    return true;
  }

  void unlock() override {
    header().holder = 0;
    ::syscall(SYS_futex, &header().holder, FUTEX_WAKE, 1, nullptr, nullptr, 0);
  }

  std::string declare(const std::string& description) override {
    std::string first = header().description;
    if (first.empty()) description.copy(header().description, sizeof header().description - 1);
    return first;
  }

  std::byte* open(const Packing& packing) override {
    values_ = map("central/values", std::max<std::size_t>(packing.bytes, 1));
    return values_.data();
  }

 private:
  // The shared memory that holds this starts as zeros.
  struct StoreHeader {
    std::atomic<std::uint32_t> holder;  // the lock holder's rank plus 1, or 0
    char description[256];
  };

  StoreHeader& header() const { return *reinterpret_cast<StoreHeader*>(page_.data()); }

  Mapping map(const std::string& key, std::size_t bytes) const {
    return {session_.job().shared_memory(key, bytes, session_.rank_map().size()).get(), bytes};
  }

  void check_holder(std::uint32_t holder) const {
    const WorkerJob& job = session_.job();
    const int rank = static_cast<int>(holder) - 1;
    // The holder may have released the lock just before it ended, so read the lock again.
    if (job.has_ended(rank) && header().holder == holder) {
      throw Error(controller::describe_abandoned_lock(session_.rank_map().describe(rank)));
    }
    if (job.aborted()) throw Error("the job has failed: " + job.abort_reason());
  }

  const WorkerSession& session_;
  const Mapping page_;
  Mapping values_;
  Clock::time_point next_inspection_;
};

using controller::Payload;

class RemoteStore final : public CentralStore {
 public:
  explicit RemoteStore(const WorkerSession& session) : session_(session) {}

  bool lock(Clock::time_point deadline) override {
    const auto is_granted = [](const controller::Response& response) {
      return std::holds_alternative<controller::Done>(response.reply);
    };
    return is_granted(session_.call(request(controller::Lock{}), {}, deadline,
                                    [&](const controller::Response& unwanted) {
                                      if (is_granted(unwanted)) unlock();
                                    }));
  }

  // This bypasses the session's interrupt check, because an interrupted unlock would leave the
  // others waiting.
  void unlock() override { session_.job().client()->call(request(controller::Unlock{})); }

  std::string declare(const std::string& description) override {
    return std::get<controller::Done>(call(controller::Declare{description}).reply).value;
  }

  std::byte* open(const Packing& packing) override {
    packing_ = packing;
    snapshot_.resize(packing.bytes);
    return snapshot_.data();
  }

  void refresh() override {
    controller::Response response = call(controller::Read{});
    if (response.payload.size != snapshot_.size()) {
      throw Error("the first worker to initialise them has failed to");
    }
    version_ = std::get<controller::Version>(response.reply).number;
    base_ = std::move(response.payload);
    std::copy_n(base_.data(), base_.size, snapshot_.data());
  }

  void overwrite() override { call(controller::Write{}, copy_of_snapshot()); }

  void commit(bool expects_no_other_writer) override {
    const Payload base = std::exchange(base_, {});
    if (base.size == 0 || std::memcmp(base.data(), snapshot_.data(), base.size) == 0) return;
    if (expects_no_other_writer &&
        std::holds_alternative<controller::Done>(
            call(controller::Write{version_}, copy_of_snapshot()).reply)) {
      return;
    }
    const Payload change = copy_of_snapshot();
    update(Step::difference, {packing_.views(change.data()), packing_.views(base.data())});
    call(controller::Add{packing_.segments}, change);
  }

 private:
  using CentralStep = decltype(controller::Central::step);

  controller::Central request(CentralStep step) const {
    return {session_.job().key_prefix(), std::move(step)};
  }
  controller::Response call(CentralStep step, const Payload& payload = {}) const {
    return session_.call(request(std::move(step)), payload);
  }
  Payload copy_of_snapshot() const { return Payload::copy_of(snapshot_.data(), snapshot_.size()); }

  const WorkerSession& session_;
  Packing packing_;
  std::vector<std::byte> snapshot_;
  // The values that the last `refresh` read.
  Payload base_;
  std::uint64_t version_ = 0;
};

}  // namespace

std::unique_ptr<CentralStore> make_shared_store(const WorkerSession& session) {
  return std::make_unique<SharedStore>(session);
}

std::unique_ptr<CentralStore> make_remote_store(const WorkerSession& session) {
  return std::make_unique<RemoteStore>(session);
}

}  // namespace platoon::worker
