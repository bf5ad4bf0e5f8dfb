#include "worker/launched_job.hpp"

#include <atomic>
#include <stdexcept>

#include <fmt/core.h>

#include "base/environment.hpp"
#include "base/text.hpp"
#include "worker/membership.hpp"

namespace platoon::worker {
namespace {

class LaunchedJob final : public Job {
 public:
  LaunchedJob(std::shared_ptr<Membership> member, const std::string& name,
              std::vector<int> participants)
      : member_(std::move(member)),
        key_prefix_(name + "/"),
        participants_(std::move(participants)) {
    if (member_->ticket.host == controller::kUserController) {
      throw std::runtime_error("this process is the job's controller, and cannot be a Worker");
    }
    for (const controller::Host& host : member_->client.welcome().hosts) {
      hosts_.push_back({host.name, host.workers});
    }
  }

  int rank() const override { return member_->client.welcome().rank; }
  const std::vector<Host>& hosts() const override { return hosts_; }
  std::vector<int> participants() const override { return participants_; }
  std::string network_interface() const override { return member_->ticket.network_interface; }

  int cuda_device() const override {
    const std::string name = value_of(current_environment(), "PLATOON_DEVICE");
    for (const char* other : {"cpu", "rocm", "xpu", "opencl"}) {
      if (!name.starts_with(other)) continue;
      throw std::runtime_error(fmt::format(
          "GPU buffers need an NVIDIA GPU, but this worker's device is {}; give it one with -D",
          name));
    }
    return device_index();
  }

  void put(const std::string& key, const std::string& value) override {
    member_->client.put(key_prefix_ + key, value);
  }
  std::optional<std::string> get_until(const std::string& key, int writer,
                                       collectives::Clock::time_point deadline) override {
    return member_->client.get(key_prefix_ + key, writer, {.deadline = deadline});
  }
  Fd shared_memory(const std::string& key, std::size_t bytes, int sharers) override {
    return member_->agent.shared_memory(key_prefix_ + key, bytes, sharers);
  }

  bool aborted() const override { return member_->page.aborted(); }
  bool has_ended(int rank) const override { return member_->page.has_ended(rank); }
  std::string abort_reason() const override { return member_->page.abort_reason(); }
  void record_entry() override { member_->page.enter_collective(member_->local_rank); }
  void record_waiting(std::string_view operation) override {
    member_->page.set_operation(member_->local_rank, operation);
  }
  void record_progress(std::uint64_t operations) override {
    if (!participants_.empty()) return record_activity();
    collectives_.store(operations, std::memory_order_relaxed);
    publish_progress();
  }

  controller::Client* client() override { return &member_->client; }
  std::string key_prefix() const override { return key_prefix_; }
  void record_activity() override {
    ++other_calls_;
    publish_progress();
  }

 private:
  void publish_progress() {
    member_->page.set_progress(member_->local_rank, collectives_ + other_calls_);
  }

  // The agent reads one count for the whole process.
  static inline std::atomic<std::uint64_t> collectives_ = 0;
  static inline std::atomic<std::uint64_t> other_calls_ = 0;

  const std::shared_ptr<Membership> member_;
  const std::string key_prefix_;
  const std::vector<int> participants_;
  std::vector<Host> hosts_;
};

// Null in a program that was started by hand.
std::unique_ptr<Job> joining(const std::function<std::unique_ptr<Job>(const Environment&)>& join) {
  const Environment environment = current_environment();
  if (!Membership::is_offered(environment)) return nullptr;
  try {
    return join(environment);
  } catch (const std::exception& error) {
    throw std::runtime_error(fmt::format("rank {} on {} cannot join job {}: {}",
                                         value_of(environment, "RANK"), this_host_name(),
                                         value_of(environment, "PLATOON_JOB_ID"), error.what()));
  }
}

}  // namespace

int device_index() {
  return parse_number<int>(value_of(current_environment(), "PLATOON_DEVICE_INDEX")).value_or(0);
}

// A worker may join several times, one program after another. Each rank's n-th join meets the
// others' n-th, and sees nothing that earlier ones left.
std::unique_ptr<Job> join_launched_job() {
  return joining([](const Environment& environment) {
    const auto member = std::make_shared<Membership>(environment);
    return std::make_unique<LaunchedJob>(
        member, std::to_string(member->client.welcome().earlier_joins), std::vector<int>());
  });
}

std::unique_ptr<Job> join_launched_job(const std::string& name,
                                       const std::vector<int>& participants) {
  return joining([&](const Environment& environment) {
    // One connection serves all. It is never closed, since a thread may use it while the process
    // exits.
    static const auto& member =
        *new std::shared_ptr(std::make_shared<Membership>(environment, controller::Greet{}));
    return std::make_unique<LaunchedJob>(member, "group/" + name, participants);
  });
}

}  // namespace platoon::worker
