#pragma once

// The shared memory behind Worker::allocate. Each worker allocates from one growing memory file.
// The other workers of its host map that file, so an offset is enough to tell them where a buffer
// is.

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

class Heap {
 public:
  Heap(JobHandle& job, const RankMap& rank_map);

  // Any thread may call these two.
  std::shared_ptr<void> allocate(std::size_t bytes);
  // Returns the offset of these bytes in this worker's file, if they lie within one allocation.
  std::optional<std::uint64_t> offset_of(const std::byte* data, std::size_t bytes) const;

  // Maps at least `bytes` of the file of another rank of this host, and returns its start. The
  // address is valid until the next call for that rank.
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
  // Each allocation shares ownership of the allocator, so that it can outlive the worker.
  std::shared_ptr<Allocator> allocator_;
  std::once_flag opened_;
  std::map<int, PeerFile> peers_;
};

}  // namespace platoon::collectives::shm
