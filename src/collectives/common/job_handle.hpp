#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.hpp"

namespace platoon::collectives {

using Clock = std::chrono::steady_clock;

// The longest timeout never passes.
inline Clock::time_point deadline_after(std::chrono::nanoseconds timeout) {
  const Clock::time_point now = Clock::now();
  return now + std::min(timeout, Clock::time_point::max() - now);
}

// What the collectives need from the job around them: set-up and news of failure, never data.
// Any thread may call any method. Failures throw a std::exception with a complete message.
class JobHandle {
 public:
  struct HostWorkers {
    std::string name;
    int workers = 0;
  };

  virtual ~JobHandle() = default;

  virtual int rank() const = 0;
  // Ranks run host by host, in this order.
  virtual const std::vector<HostWorkers>& hosts() const = 0;
  // The ranks that share this store and this memory, in their group's order. Empty for all.
  virtual std::vector<int> participants() const { return {}; }
  // This host's interface on the job's network; empty where the job has one host.
  virtual std::string network_interface() const = 0;

  // The ordinal of this worker's NVIDIA GPU in this process. Throws if it was given none.
  virtual int cuda_device() const { return 0; }

  // A job-wide store. A key is written once. `get` waits for it, and fails if the job is aborted
  // or `writer` has ended without writing it. Each call is a round trip to the controller.
  virtual void put(const std::string& key, const std::string& value) = 0;
  std::string get(const std::string& key, int writer) {
    return get_until(key, writer, Clock::time_point::max()).value_or("");
  }
  // Gives nothing if the key is still unwritten at the deadline, which may have passed already.
  virtual std::optional<std::string> get_until(const std::string& key, int writer,
                                               Clock::time_point deadline) = 0;

  // Gives the same zero-filled memory to the `sharers` workers of this host that ask for `key`,
  // without waiting for the others. The first caller sets the size. After the last, the key is
  // free.
  virtual Fd shared_memory(const std::string& key, std::size_t bytes, int sharers) = 0;

  // These two read shared memory, so a wait can poll them. Nothing wakes a sleeper when they
  // change. `has_ended` can overtake data that the rank sent to another host before it ended.
  virtual bool aborted() const = 0;
  virtual bool has_ended(int rank) const = 0;
  // Once aborted: the failure that ended the job, as "rank 3 on lisa1 exited with code 1".
  virtual std::string abort_reason() const = 0;

  // Tells the agent that this worker enters a collective. One store to shared memory.
  virtual void record_entry() {}
  // Tells the agent which operation this worker is in; empty for none. Two stores.
  virtual void record_waiting(std::string_view /*operation*/) {}
  // Tells the agent how many operations this worker has finished. One store to shared memory.
  virtual void record_progress(std::uint64_t operations) = 0;
};

}  // namespace platoon::collectives
