#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "base/fd.hpp"
#include "collectives/common/job_handle.hpp"
#include "collectives/common/rank_map.hpp"

namespace platoon::collectives::shm {

// The memory behind Worker::allocate. Each worker carves its allocations out of one growing file in
// memory, and the others of its host map that file, so an offset is all they need to be told.
class Heap {
 public:
  Heap(JobHandle& job, const RankMap& rank_map);

  // Any thread may call these two.
  std::shared_ptr<void> allocate(std::size_t bytes);
  // Where these bytes lie in this worker's file, if they are within one allocation.
  std::optional<std::uint64_t> offset_of(const std::byte* data, std::size_t bytes) const;

  // The start of the file of another rank of this host, with at least `bytes` of it mapped. Valid
  // until the next call for that rank.
  std::byte* map(int rank, std::uint64_t bytes);

 private:
  class Allocator;
  struct PeerFile {
    Fd file;
    Mapping mapping;
  };

  Fd open_file(int rank);

  JobHandle& job_;
  const RankMap& rank_map_;
  // Allocations keep it alive after the worker has gone.
  std::shared_ptr<Allocator> allocator_;
  std::once_flag opened_;
  std::map<int, PeerFile> peers_;
};

}  // namespace platoon::collectives::shm
