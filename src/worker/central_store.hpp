#pragma once

// Where the central parameters and their lock are kept: in shared memory for a job on one host, and
// in the launcher's controller thread for a job on several.

#include <cstddef>
#include <memory>
#include <string>

#include "worker/packing.hpp"
#include "worker/session.hpp"

namespace platoon::worker {

// Call its methods within WorkerSession::attempt.
class CentralStore {
 public:
  virtual ~CentralStore() = default;

  // Returns false if the deadline passes first.
  virtual bool lock(Clock::time_point deadline) = 0;
  virtual void unlock() = 0;

  // Records a description of the parameters' types and sizes. Returns the description that the
  // first caller gave, or an empty string to that first caller. The caller must hold the lock.
  virtual std::string declare(const std::string& description) = 0;
  // Returns the memory through which this worker sees the parameters. Call it once, before the
  // methods below.
  virtual std::byte* open(const Packing& packing) = 0;

  // The next three do nothing unless that memory is a snapshot. `refresh` reads the central values
  // into it, and `overwrite` replaces them with it.
  virtual void refresh() {}
  virtual void overwrite() {}
  // Adds this worker's changes since `refresh` to the central values, and so keeps other workers'
  // changes. If `expects_no_other_writer` is set and nobody else has written, the snapshot is
  // stored bit for bit instead of as a rounded difference.
  virtual void commit(bool /*expects_no_other_writer*/) {}
};

// The store in shared memory, for a job on one host.
std::unique_ptr<CentralStore> make_shared_store(const WorkerSession& session);
// The store in the controller thread, for a job on several hosts.
std::unique_ptr<CentralStore> make_remote_store(const WorkerSession& session);

}  // namespace platoon::worker
