#pragma once

// Copies into shared memory with ordinary or streaming (non-temporal) stores, whichever is faster
// at the moment.

#include <cstddef>

#include "collectives/calls/algorithms.hpp"

namespace platoon::collectives {

// Copies with stores that bypass the caches, where the processor has them. Other cores see all the
// data when this returns.
void stream_bytes(std::byte* to, const std::byte* from, std::size_t bytes);

// Copies into memory that another core read last and will read next.
//
// Ordinary stores are about twice as fast if the two cores share a cache. Streaming stores are
// twice as fast if they do not, because no cache line has to be fetched back from the reader.
// Threads move between cores, and a virtual machine hides its topology, so the Copier times both
// ways now and then.
class Copier {
 public:
  static constexpr std::size_t kMinStreamedBytes = 8 << 10;

  void operator()(std::byte* to, const std::byte* from, std::size_t bytes) {
    bytes < kMinStreamedBytes ? copy_bytes(to, from, bytes) : copy_large(to, from, bytes);
  }

 private:
  void copy_large(std::byte* to, const std::byte* from, std::size_t bytes);

  unsigned copies_ = 0;
  // The number of recent trials that streaming won, minus those that it lost.
  int score_ = 0;
};

}  // namespace platoon::collectives
