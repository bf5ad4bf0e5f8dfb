#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "worker/packing.hpp"
#include "worker/session.hpp"

namespace platoon::worker {

// Where the central parameters and their lock are kept. Call it within Session::attempt.
class CentralStore {
 public:
  virtual ~CentralStore() = default;

  // False once the deadline has passed.
  virtual bool lock(Clock::time_point deadline) = 0;
  virtual void unlock() = 0;

  // With the lock. Returns the description that the first caller gave, or nothing to that caller.
  virtual std::string declare(const std::string& description) = 0;
  // Once, and before the rest: the memory through which this worker sees the parameters.
  virtual std::byte* open(const Packing& packing) = 0;

  // These three have work to do only where that memory is a snapshot.
  virtual void refresh() {}
  virtual void overwrite() {}
  // Keeps what others have changed since `refresh`. With `expects_no_rival`, and none, the values
  // arrive bit for bit and not as a rounded difference.
  virtual void commit(bool /*expects_no_other_writer*/) {}
};

// Shared memory, for a job on one host.
std::unique_ptr<CentralStore> make_shared_store(const WorkerSession& session);
// The controller's copy, for a job on several.
std::unique_ptr<CentralStore> make_remote_store(const WorkerSession& session);

}  // namespace platoon::worker
