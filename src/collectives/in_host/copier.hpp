#pragma once

#include <cstddef>

#include "collectives/calls/algorithms.hpp"

namespace platoon::collectives {

// Copies to memory past the caches, where the processor can. Other cores see all of it on return.
void stream_bytes(std::byte* to, const std::byte* from, std::size_t bytes);

// Copies into memory that another core read last and will read next.
//
// Ordinary stores are about twice as fast where the two cores share a cache. Streaming ones are
// twice as fast where they do not, since no line has to be fetched back from the reader. Threads
// move, and a virtual machine hides its layout, so the two ways are timed now and then.
class Copier {
 public:
  static constexpr std::size_t kMinStreamedBytes = 8 << 10;

  void operator()(std::byte* to, const std::byte* from, std::size_t bytes) {
    bytes < kMinStreamedBytes ? copy_bytes(to, from, bytes) : copy_large(to, from, bytes);
  }

 private:
  void copy_large(std::byte* to, const std::byte* from, std::size_t bytes);

  unsigned copies_ = 0;
  // Recent trials that streaming won, less those that it lost.
  int score_ = 0;
};

}  // namespace platoon::collectives
