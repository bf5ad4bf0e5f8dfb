#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "base/fd.hpp"
#include "collectives/common/job.hpp"
#include "collectives/common/roster.hpp"

namespace platoon::collectives::shm {

// The memory behind Worker::allocate. Each worker carves its allocations out of one growing file in
// memory, and the others of its host map that file, so an offset is all they need to be told.
class Heap {
 public:
  Heap(Job& job, const Roster& roster);

  // Any thread may call these two.
  std::shared_ptr<void> allocate(std::size_t bytes);
  // Where these bytes lie in this worker's file, if they are within one allocation.
  std::optional<std::uint64_t> offset_of(const std::byte* data, std::size_t bytes) const;

  // The start of the file of another rank of this host, with at least `bytes` of it mapped. Valid
  // until the next call for that rank.
  std::byte* map(int rank, std::uint64_t bytes);

 private:
  class Arena;
  struct PeerFile {
    Fd file;
    Mapping mapping;
  };

  Fd open_file(int rank);

  Job& job_;
  const Roster& roster_;
  // Allocations keep it alive after the worker has gone.
  std::shared_ptr<Arena> arena_;
  std::once_flag opened_;
  std::map<int, PeerFile> peers_;
};

}  // namespace platoon::collectives::shm
