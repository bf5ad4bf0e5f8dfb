#pragma once

// The CUDA stream on which a worker's GPU collectives run, and the launching of Platoon's kernels
// on it.

#include <cstddef>
#include <functional>
#include <span>

#include "collectives/calls/algorithms.hpp"
#include "collectives/cuda/device.hpp"
#include "collectives/cuda/kernel_arguments.hpp"

namespace platoon::collectives::cuda {

struct Kernels {
  Owned<CUmodule> module;
  CUfunction copy = nullptr;
  CUfunction reduce = nullptr;
  CUfunction update = nullptr;
};

// Loads all kernels at once, for the whole process to share. Loading one later could wait for the
// whole GPU, and so for another group's stream that is waiting for a peer. The caller must hold a
// ContextGuard.
std::shared_ptr<const Kernels> load_kernels(const CudaDevice& device);

// A reduction as the kernels see it: bool becomes uint8, a complex sum becomes a real sum, and an
// average becomes a sum.
struct Arithmetic {
  explicit Arithmetic(const Reduction& reduction);
  DataType type;
  Op op;
};

// All of a worker's GPU collectives run on this one stream, in the order of their calls. One thread
// at a time may add work, and it must hold a ContextGuard.
class Queue {
 public:
  using Predicate = std::function<bool()>;
  using WaitFunction = std::function<void(const Predicate&)>;

  // The thread that adds work calls `wait` to block until a predicate holds. `wait` throws if the
  // worker fails meanwhile.
  Queue(const CudaDevice& device, WaitFunction wait);

  CUstream stream() const { return stream_.get(); }
  bool is_idle() const { return is_ready(driver().StreamQuery(stream())); }

  // Kernels do nothing once this word in host memory is set. See AbortWord.
  void set_abort_word(CUdeviceptr word) { abort_word_ = word; }
  // Call this after adding a wait to the stream. An abort may be what ends that wait, so the next
  // kernel must read the abort word from host memory again.
  void note_wait() { is_relayed_ = false; }

  const WaitFunction& wait() const { return wait_; }
  void wait_until(const Predicate& ready) const { wait_(ready); }

  void copy(std::span<const CopyRegion> copies);
  void copy(std::byte* to, const std::byte* from, std::size_t bytes);
  // Also writes the result to `second_out`, unless that is null.
  void reduce(const Reduction& reduction, Reduction::Sources sources, std::size_t bytes,
              std::byte* out, std::byte* second_out = nullptr);
  // Reduces `count` sources, which start at `first` and lie `stride` bytes apart.
  void reduce_strided(const Reduction& reduction, const std::byte* first, int count,
                      std::size_t stride, std::size_t bytes, std::byte* out);

 private:
  void launch(const Reduction& reduction, ReduceArguments& arguments);
  template <class Arguments>
  void launch(CUfunction kernel, Arguments& arguments, std::size_t tiles, int blocks_per_processor);

  const int processors_;
  const Owned<CUstream> stream_;
  const std::shared_ptr<const Kernels> kernels_;
  CUdeviceptr abort_word_ = 0;
  // The copy of the abort word in GPU memory, and whether it was refreshed since the last wait.
  const std::shared_ptr<std::byte> relay_;
  bool is_relayed_ = false;
  const WaitFunction wait_;
};

}  // namespace platoon::collectives::cuda
