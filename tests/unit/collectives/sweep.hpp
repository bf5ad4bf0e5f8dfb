#pragma once

// A seeded random test of every operation. The unit tests run it with threads as ranks, and the
// system and GPU tests with processes.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include <platoon/group.hpp>

#include "collectives/common/tuning.hpp"

namespace platoon::testing {

// From the seed, every rank draws the same cases: an operation, type, reduction and root, and sizes
// near the thresholds of `tuning`. Each rank then draws for itself whether to run in place,
// asynchronously, and on unaligned or allocated memory. It checks its result, its input, and the
// bytes around both.
struct Sweep {
  std::uint64_t seed = 0;
  int cases = 0;
  collectives::Tuning tuning;
  std::function<std::shared_ptr<void>(std::size_t bytes)> allocate;

  // If set, `allocate` gives GPU memory, on which the operations run. `copy` works in `stream`.
  struct Gpu {
    CudaStream stream;
    std::function<void(void* to, const void* from, std::size_t bytes)> copy;
  };
  std::optional<Gpu> gpu;

  // Runs on `world` and on groups split from it. Throws at the first wrong result.
  void run(Group& world) const;
};

}  // namespace platoon::testing
