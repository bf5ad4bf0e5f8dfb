#pragma once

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

// Loading a kernel may wait for the whole GPU, and so for another group's waiting stream. All are
// therefore loaded at once, and shared by the process. It needs a Visit.
std::shared_ptr<const Kernels> load_kernels(const CudaDevice& device);

// A reduction as kernels see it: bool is uint8, a complex sum is a real one, an average is a sum.
struct Arithmetic {
  explicit Arithmetic(const Reduction& reduction);
  DataType type;
  Op op;
};

// The one stream on which all of a worker's GPU collectives run, in the order of their calls, and
// the kernels to put on it. One thread at a time adds work, during a Visit.
class Queue {
 public:
  using Predicate = std::function<bool()>;
  using WaitFunction = std::function<void(const Predicate&)>;

  // `wait` is how the adding thread waits on the CPU. It throws when the worker fails.
  Queue(const CudaDevice& device, WaitFunction wait);

  CUstream stream() const { return stream_.get(); }
  bool is_idle() const { return is_ready(driver().StreamQuery(stream())); }

  // Kernels do nothing once this word in host memory is set.
  void set_abort_word(CUdeviceptr word) { abort_word_ = word; }
  // For a wait on the stream that an abort would release. The kernels after it must see that abort.
  void note_wait() { is_relayed_ = false; }

  const WaitFunction& wait() const { return wait_; }
  void wait_until(const Predicate& ready) const { wait_(ready); }

  void copy(std::span<const CopyRegion> copies);
  void copy(std::byte* to, const std::byte* from, std::size_t bytes);
  // `second_out` may be null.
  void reduce(const Reduction& reduction, Reduction::Sources sources, std::size_t bytes,
              std::byte* out, std::byte* second_out = nullptr);
  // Of `count` sources, each `stride` bytes after the last.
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
  const std::shared_ptr<std::byte> relay_;
  bool is_relayed_ = false;
  const WaitFunction wait_;
};

}  // namespace platoon::collectives::cuda
