#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <tuple>

#include "collectives/cuda/device.hpp"
#include "collectives/engine/task.hpp"

namespace platoon::collectives::cuda {

// Sends and receives of GPU data, which pass through pinned host memory a piece at a time. Unlike
// collectives they come in no common order, so a stream that waited for one could block another.
class Staging {
 public:
  Staging(const Device& device, std::size_t piece_bytes);

  // For a transfer that starts after the work now in `stream`. Any thread may call, during a Visit.
  std::shared_ptr<Stager> stage(const Task& transfer, CUstream stream);

 private:
  const Device device_;
  const std::size_t piece_bytes_;
  const Owned<CUstream> stream_;
  std::mutex mutex_;
  // By group, peer and whether it sends. A route carries one message at a time.
  std::map<std::tuple<std::uint32_t, int, bool>, std::shared_ptr<std::byte>> pieces_;
};

}  // namespace platoon::collectives::cuda
