#pragma once

// The interface through which the collectives reach the job around them. They use it for set-up and
// for news of failures, never for data. src/worker implements it.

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

// Adds without overflow, so that the longest timeout gives a deadline that never passes.
inline Clock::time_point deadline_after(std::chrono::nanoseconds timeout) {
  const Clock::time_point now = Clock::now();
  return now + std::min(timeout, Clock::time_point::max() - now);
}

// Any thread may call any method. Failures throw a std::exception with a complete message.
class JobHandle {
 public:
  struct HostWorkers {
    std::string name;
    int workers = 0;
  };

  virtual ~JobHandle() = default;

  virtual int rank() const = 0;
  // Ranks are numbered host by host, in the order of this list.
  virtual const std::vector<HostWorkers>& hosts() const = 0;
  // The global ranks that share this handle's store and shared memory, in their group's order. An
  // empty list means all ranks of the job.
  virtual std::vector<int> participants() const { return {}; }
  // This host's interface on the job's network; empty where the job has one host.
  virtual std::string network_interface() const = 0;
  // The longest outage of the network that the job is meant to survive.
  virtual std::chrono::milliseconds host_timeout() const { return {}; }

  // The ordinal of this worker's NVIDIA GPU in this process. Throws if it was given none.
  virtual int cuda_device() const { return 0; }

  // A key-value store for the whole job, in which each key is written once. `get` waits for the
  // key, and fails if the job is aborted or rank `writer` has ended without writing it. Each call
  // is a round trip to the controller.
  virtual void put(const std::string& key, const std::string& value) = 0;
  std::string get(const std::string& key, int writer) {
    return get_until(key, writer, Clock::time_point::max()).value_or("");
  }
  // Returns nothing if the key is still unwritten at the deadline, which may have passed already.
  virtual std::optional<std::string> get_until(const std::string& key, int writer,
                                               Clock::time_point deadline) = 0;

  // Returns the same zero-filled memory to the `sharers` workers of this host that ask for `key`,
  // without waiting for the others. The first caller sets the size. Once the last has asked, the
  // key can be used again.
  virtual Fd shared_memory(const std::string& key, std::size_t bytes, int sharers) = 0;

  // These two only read shared memory, so a wait can poll them, but a change wakes no sleeping
  // thread. `has_ended` can become true before data that the rank sent from another host arrives.
  virtual bool aborted() const = 0;
  virtual bool has_ended(int rank) const = 0;
  // Returns the failure that aborted the job, such as "rank 3 on lisa1 exited with code 1".
  virtual std::string abort_reason() const = 0;

  // The next three report to the agent, each with one or two stores to shared memory. This one
  // reports that the worker is entering a collective.
  virtual void record_entry() {}
  // Reports which operation the worker is in, or an empty name for none.
  virtual void record_waiting(std::string_view /*operation*/) {}
  // Reports how many operations the worker has finished.
  virtual void record_progress(std::uint64_t operations) = 0;
};

}  // namespace platoon::collectives
