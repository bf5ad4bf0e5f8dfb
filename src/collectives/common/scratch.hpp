#pragma once

// Uninitialised working memory for staging data.

#include <cstddef>
#include <memory>
#include <new>

#include "collectives/common/tuning.hpp"

namespace platoon::collectives {

// A block of fixed size, aligned to a cache line. Its pages are not taken until they are written.
class Scratch {
 public:
  explicit Scratch(std::size_t bytes)
      : data_(static_cast<std::byte*>(::operator new(bytes, kAlignment))) {}

  std::byte* data() const { return data_.get(); }

 private:
  static constexpr std::align_val_t kAlignment{kCacheLine};
  struct Delete {
    void operator()(std::byte* data) const { ::operator delete(data, kAlignment); }
  };

  std::unique_ptr<std::byte, Delete> data_;
};

}  // namespace platoon::collectives
