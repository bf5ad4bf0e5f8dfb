#pragma once

// Bulk data of any size, such as a minibatch, that follows a request or a reply.

#include <algorithm>
#include <cstddef>
#include <memory>

namespace platoon::controller {

// Copies share the bytes. ZeroMQ reads them in the background, so once sent they must not change.
struct Payload {
  // Not zeroed.
  static Payload allocate(std::size_t bytes) {
    return {{new std::byte[bytes], std::default_delete<std::byte[]>()}, bytes};
  }

  static Payload copy_of(const std::byte* from, std::size_t bytes) {
    Payload copy = allocate(bytes);
    std::copy_n(from, bytes, copy.data());
    return copy;
  }

  std::byte* data() const { return memory.get(); }

  std::shared_ptr<std::byte> memory;  // aligned for every DataType
  std::size_t size = 0;
};

}  // namespace platoon::controller
