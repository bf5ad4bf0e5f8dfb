#include "unit/collectives/thread_job.hpp"

#include <latch>
#include <stdexcept>
#include <thread>

#include "collectives/access.hpp"

namespace platoon::testing {

collectives::Tuning tiny_tuning() {
  return {.piece_bytes = 128,
          .one_shot_bytes = 256,
          .direct_bytes = 192,
          .kernel_copy_bytes = 64,
          .uncached_bytes = 4096,
          .inline_bytes = 384,
          .flat_bytes = 768,
          .segment_bytes = 448,
          .fusion_bytes = 2048,
          .shm_route_bytes = 576};
}

class ThreadJob::RankHandle final : public collectives::JobHandle {
 public:
  RankHandle(ThreadJob& job, int rank) : job_(job), rank_(rank) {}

  int rank() const override { return rank_; }
  const std::vector<HostWorkers>& hosts() const override { return job_.hosts_; }
  std::string network_interface() const override { return "lo"; }

  void put(const std::string& key, const std::string& value) override {
    const std::lock_guard lock(job_.mutex_);
    if (!job_.store_.emplace(key, value).second) throw std::logic_error(key + " written twice");
    job_.changed_.notify_all();
  }
  std::optional<std::string> get_until(const std::string& key, int writer,
                                       collectives::Clock::time_point deadline) override {
    std::unique_lock lock(job_.mutex_);
    const auto settled = [&] { return job_.store_.contains(key) || has_ended(writer); };
    if (!job_.changed_.wait_until(lock, deadline, settled)) return std::nullopt;
    return job_.store_.at(key);
  }
  Fd shared_memory(const std::string& key, std::size_t bytes, int sharers) override {
    const std::lock_guard lock(job_.mutex_);
    const auto entry = job_.memory_.try_emplace({job_.host_of_[rank_], key}).first;
    if (!entry->second.file) entry->second.file = make_shared_memory(bytes);
    Fd copy = duplicate(entry->second.file.get());
    if (++entry->second.claims == sharers) job_.memory_.erase(entry);
    return copy;
  }

  bool aborted() const override { return job_.aborted_; }
  bool has_ended(int rank) const override { return job_.ended_[rank]; }
  std::string abort_reason() const override { return job_.abort_reason_; }
  void record_progress(std::uint64_t /*operations*/) override {}

 private:
  ThreadJob& job_;
  const int rank_;
};

ThreadJob::ThreadJob(const std::vector<int>& workers_per_host, const collectives::Tuning& tuning)
    : tuning_(tuning) {
  for (const int workers : workers_per_host) {
    host_of_.insert(host_of_.end(), workers, static_cast<int>(hosts_.size()));
    hosts_.push_back({std::string("h").append(std::to_string(hosts_.size())), workers});
  }
  ended_ = std::vector<std::atomic<bool>>(host_of_.size());
}

std::vector<std::string> ThreadJob::run(const Body& body,
                                        const std::function<void(int rank)>& before_joining) {
  std::vector<std::string> errors(host_of_.size());
  // No body starts, and so none fails, while another rank is still joining.
  std::latch joined(std::ssize(errors));
  std::vector<std::jthread> ranks;
  ranks.reserve(errors.size());
  for (int rank = 0; rank < std::ssize(errors); ++rank) {
    ranks.emplace_back([&, rank] {
      if (before_joining) before_joining(rank);
      const auto world =
          collectives::Communicator::join(std::make_unique<RankHandle>(*this, rank), tuning_);
      joined.arrive_and_wait();
      try {
        Group group = detail::Access::group_of(world);
        body(group, *world->engine());
      } catch (const std::exception& error) {
        errors[rank] = error.what();
      }
      world->engine()->close();
      const std::lock_guard lock(mutex_);
      ended_[rank] = true;
      changed_.notify_all();
    });
  }
  ranks.clear();
  return errors;
}

void ThreadJob::abort(const std::string& reason) {
  abort_reason_ = reason;
  aborted_ = true;
}

void ThreadJob::await_end_of(int rank) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return ended_[rank].load(); });
}

}  // namespace platoon::testing
