#pragma once

// Lays several arrays out in one block of memory, for the central parameters and for sending
// minibatches.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <platoon/buffer.hpp>
#include <platoon/minibatch.hpp>

#include "controller/payload.hpp"
#include "controller/protocol.hpp"

namespace platoon::worker {

// The layout of arrays that lie end to end, each starting at a multiple of a cache line.
struct Packing {
  static constexpr std::size_t kAlignment = 64;

  Packing() = default;
  explicit Packing(std::span<const Buffer> buffers) {
    for (const Buffer& buffer : buffers) add(buffer);
  }

  controller::Segment add(const ConstBuffer& buffer) {
    const std::size_t offset = (bytes + kAlignment - 1) / kAlignment * kAlignment;
    bytes = offset + buffer.bytes();
    segments.push_back({static_cast<std::uint8_t>(buffer.type()), offset, buffer.count()});
    return segments.back();
  }

  static Buffer view(const controller::Segment& segment, std::byte* block) {
    return {block + segment.offset, segment.count, static_cast<DataType>(segment.type)};
  }
  std::vector<Buffer> views(std::byte* block) const {
    std::vector<Buffer> all;
    all.reserve(segments.size());
    for (const controller::Segment& segment : segments) all.push_back(view(segment, block));
    return all;
  }

  std::vector<controller::Segment> segments;
  std::size_t bytes = 0;
};

// A minibatch as it is sent: the encoded types and shapes of its arrays, and their elements.
struct PackedBatch {
  std::string layout;
  controller::Payload payload;
};

// Both throw a std::exception for a bad minibatch. `unpack` does not copy the elements: its arrays
// point into the payload.
PackedBatch pack(const Minibatch& batch);
Minibatch unpack(const PackedBatch& packed);

}  // namespace platoon::worker
