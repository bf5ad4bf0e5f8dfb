#include "worker/solo_job.hpp"

#include <map>
#include <mutex>

#include "base/environment.hpp"

namespace platoon::worker {
namespace {

class SoloJob final : public Job {
 public:
  int rank() const override { return 0; }
  const std::vector<Host>& hosts() const override { return hosts_; }
  std::string network_interface() const override { return {}; }

  void put(const std::string& key, const std::string& value) override {
    const std::lock_guard lock(mutex_);
    store_.emplace(key, value);
  }
  std::optional<std::string> get_until(const std::string& key, int /*writer*/,
                                       collectives::Clock::time_point /*deadline*/) override {
    const std::lock_guard lock(mutex_);
    return store_.at(key);
  }

  // A worker that sends to itself asks for the same memory twice.
  Fd shared_memory(const std::string& key, std::size_t bytes, int sharers) override {
    const std::lock_guard lock(mutex_);
    if (auto waiting = half_claimed_.extract(key)) return std::move(waiting.mapped());
    Fd memory = make_shared_memory(bytes);
    if (sharers > 1) half_claimed_[key] = duplicate(memory.get());
    return memory;
  }

  bool aborted() const override { return false; }
  bool has_ended(int /*rank*/) const override { return false; }
  std::string abort_reason() const override { return {}; }
  void record_progress(std::uint64_t /*operations*/) override {}

  controller::Client* client() override { return nullptr; }
  std::string key_prefix() const override { return {}; }
  void record_activity() override {}

 private:
  const std::vector<Host> hosts_{{this_host_name(), 1}};
  std::mutex mutex_;
  std::map<std::string, std::string> store_;
  std::map<std::string, Fd> half_claimed_;
};

}  // namespace

std::unique_ptr<Job> make_solo_job() { return std::make_unique<SoloJob>(); }

}  // namespace platoon::worker
