#pragma once

// Where the benchmark's buffers live. The benchmark reads and writes them only through this
// interface, so the same code serves host and GPU memory.

#include <cstddef>
#include <cstring>
#include <memory>
#include <new>
#include <span>

#include <platoon/buffer.hpp>

namespace platoon::bench {

struct OwnedBuffer {
  Buffer buffer;
  std::shared_ptr<void> owner;
};

class Memory {
 public:
  virtual ~Memory() = default;

  virtual OwnedBuffer allocate(std::size_t count, DataType type) = 0;
  // `offset` is in bytes.
  virtual void write(const Buffer& to, std::size_t offset, std::span<const std::byte> from) = 0;
  virtual void read(const ConstBuffer& from, std::size_t offset, std::span<std::byte> to) = 0;
  // Returns once the operations called so far have finished with their buffers.
  virtual void synchronize() = 0;
};

// Ordinary memory, aligned to a page.
class HostMemory : public Memory {
 public:
  OwnedBuffer allocate(std::size_t count, DataType type) override {
    static constexpr std::align_val_t kPage{4096};
    const std::shared_ptr<void> owner(::operator new(count* size_of(type), kPage),
                                      [](void* data) { ::operator delete(data, kPage); });
    return {{owner.get(), count, type}, owner};
  }
  void write(const Buffer& to, std::size_t offset, std::span<const std::byte> from) override {
    std::memcpy(static_cast<std::byte*>(to.data()) + offset, from.data(), from.size());
  }
  void read(const ConstBuffer& from, std::size_t offset, std::span<std::byte> to) override {
    std::memcpy(to.data(), static_cast<const std::byte*>(from.data()) + offset, to.size());
  }
  void synchronize() override {}
};

}  // namespace platoon::bench
