#include "worker/worker_job.hpp"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <stdexcept>

#include <fmt/core.h>

#include "base/environment.hpp"
#include "base/text.hpp"
#include "collectives/access.hpp"
#include "worker/interrupts.hpp"
#include "worker/job_connection.hpp"

namespace platoon::worker {
namespace {

class LaunchedJob final : public WorkerJob {
 public:
  LaunchedJob(std::shared_ptr<JobConnection> connection, const std::string& name,
              std::vector<int> participants)
      : connection_(std::move(connection)),
        key_prefix_(name + "/"),
        participants_(std::move(participants)) {
    if (connection_->ticket.host == controller::kUserController) {
      throw std::runtime_error("this process is the job's controller, and cannot be a Worker");
    }
    for (const controller::JobHost& host : connection_->client.welcome().hosts) {
      hosts_.push_back({host.name, host.workers});
    }
  }

  int rank() const override { return connection_->client.welcome().rank; }
  const std::vector<HostWorkers>& hosts() const override { return hosts_; }
  std::vector<int> participants() const override { return participants_; }
  std::string network_interface() const override { return connection_->ticket.network_interface; }
  std::chrono::milliseconds host_timeout() const override {
    return std::chrono::milliseconds(connection_->ticket.connect_timeout_ms);
  }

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
    connection_->client.put(key_prefix_ + key, value);
  }
  std::optional<std::string> get_until(const std::string& key, int writer,
                                       collectives::Clock::time_point deadline) override {
    return connection_->client.get(key_prefix_ + key, writer, {.deadline = deadline});
  }
  Fd shared_memory(const std::string& key, std::size_t bytes, int sharers) override {
    return connection_->agent.shared_memory(key_prefix_ + key, bytes, sharers);
  }

  bool aborted() const override { return connection_->page.aborted(); }
  bool has_ended(int rank) const override { return connection_->page.has_ended(rank); }
  std::string abort_reason() const override { return connection_->page.abort_reason(); }
  void record_entry() override { connection_->page.enter_collective(connection_->local_rank); }
  void record_waiting(std::string_view operation) override {
    connection_->page.set_operation(connection_->local_rank, operation);
  }
  void record_progress(std::uint64_t operations) override {
    if (!participants_.empty()) return record_activity();
    collectives_.store(operations, std::memory_order_relaxed);
    publish_progress();
  }

  controller::Client* client() override { return &connection_->client; }
  std::string key_prefix() const override { return key_prefix_; }
  void record_activity() override {
    ++other_calls_;
    publish_progress();
  }

 private:
  void publish_progress() {
    connection_->page.set_progress(connection_->local_rank, collectives_ + other_calls_);
  }

  // These are static, because the agent reads one count for the whole process.
  static inline std::atomic<std::uint64_t> collectives_ = 0;
  static inline std::atomic<std::uint64_t> other_calls_ = 0;

  const std::shared_ptr<JobConnection> connection_;
  const std::string key_prefix_;
  const std::vector<int> participants_;
  std::vector<HostWorkers> hosts_;
};

// Calls `join`, and adds the rank, host and job to its errors. Returns null in a program that was
// started by hand.
std::unique_ptr<WorkerJob> join_if_launched(
    const std::function<std::unique_ptr<WorkerJob>(const Environment&)>& join) {
  const Environment environment = current_environment();
  if (!JobConnection::was_launched(environment)) return nullptr;
  try {
    return join(environment);
  } catch (const std::exception& error) {
    throw std::runtime_error(fmt::format("rank {} on {} cannot join job {}: {}",
                                         value_of(environment, "RANK"), this_host_name(),
                                         value_of(environment, "PLATOON_JOB_ID"), error.what()));
  }
}

// The job of a program that was started by hand: one worker, with no agent or controller.
class SoloJob final : public WorkerJob {
 public:
  int rank() const override { return 0; }
  const std::vector<HostWorkers>& hosts() const override { return hosts_; }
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
  const std::vector<HostWorkers> hosts_{{this_host_name(), 1}};
  std::mutex mutex_;
  std::map<std::string, std::string> store_;
  std::map<std::string, Fd> half_claimed_;
};

}  // namespace

int device_index() {
  return parse_number<int>(value_of(current_environment(), "PLATOON_DEVICE_INDEX")).value_or(0);
}

// A rank may join several times, as when a script runs one program after another. The number of
// earlier joins prefixes all keys, so each rank's n-th join meets the others' n-th and sees nothing
// that earlier ones left.
std::unique_ptr<WorkerJob> join_launched_job() {
  return join_if_launched([](const Environment& environment) {
    const auto connection = std::make_shared<JobConnection>(environment);
    return std::make_unique<LaunchedJob>(
        connection, std::to_string(connection->client.welcome().earlier_joins), std::vector<int>());
  });
}

std::unique_ptr<WorkerJob> join_launched_job(const std::string& name,
                                             const std::vector<int>& participants) {
  return join_if_launched([&](const Environment& environment) {
    // All such groups share one connection. It is never closed, because a thread may use it while
    // the process exits.
    static const auto& connection =
        *new std::shared_ptr(std::make_shared<JobConnection>(environment, controller::Greet{}));
    return std::make_unique<LaunchedJob>(connection, "group/" + name, participants);
  });
}

Group join(const std::function<std::unique_ptr<WorkerJob>()>& find_job,
           const std::function<void()>& interrupt_check, collectives::Clock::duration timeout) {
  try {
    std::unique_ptr<WorkerJob> job = find_job();
    if (!job) job = std::make_unique<SoloJob>();
    const auto group = collectives::Communicator::join(
        std::move(job), {}, wrap_interrupt_check(interrupt_check), timeout);
    // From here on no layer rewrites the engine's exceptions, so the check needs no wrapper.
    group->engine()->set_interrupt_check(interrupt_check);
    return detail::Access::group_of(group);
  } catch (const collectives::Interruption& interruption) {
    std::rethrow_exception(interruption.thrown);
  } catch (const std::exception& error) {
    throw Error(error.what());
  }
}

void check_members(std::vector<int> members, int rank, int job_size) {
  std::sort(members.begin(), members.end());
  if (!std::binary_search(members.begin(), members.end(), rank)) {
    throw Error("only its members form a group, and this worker is not among them");
  }
  if (members.front() < 0 || members.back() >= job_size ||
      std::adjacent_find(members.begin(), members.end()) != members.end()) {
    throw Error(fmt::format("its ranks must differ, and be from 0 to {}", job_size - 1));
  }
}

}  // namespace platoon::worker
