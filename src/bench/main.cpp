// platoon-bench, the program that `platoon bench` runs as every worker.

#include <cstdio>
#include <exception>

#include <platoon/worker.hpp>

#include "bench/benchmark.hpp"
#include "bench/gpu_memory.hpp"

namespace platoon::bench {
namespace {

// Buffers from Worker::allocate, for --allocate.
class AllocatedMemory final : public HostMemory {
 public:
  explicit AllocatedMemory(Worker& worker) : worker_(worker) {}

  OwnedBuffer allocate(std::size_t count, DataType type) override {
    const std::shared_ptr<void> owner = worker_.allocate(count, type);
    return {{owner.get(), count, type}, owner};
  }

 private:
  Worker& worker_;
};

class PlatoonLibrary final : public Library {
 public:
  int rank() const override { return worker_.global_rank(); }
  int ranks() const override { return worker_.global_size(); }

  std::unique_ptr<Memory> open_memory(const Options& options) override {
    if (options.gpu) return open_gpu_memory(worker_.device_index());
    if (options.allocate) return std::make_unique<AllocatedMemory>(worker_);
    return std::make_unique<HostMemory>();
  }

  void call(const Workload& workload, int root) override {
    if (workload.grouped()) return call_grouped(workload, root);
    const ConstBuffer& in = workload.inputs()[0];
    const Buffer& out = workload.outputs()[0];
    switch (workload.operation()) {
        // clang-format off
      case Operation::all_reduce: return worker_.all_reduce(in, out, Op::sum);
      case Operation::broadcast: return worker_.broadcast(out, root);
      case Operation::all_gather: return worker_.all_gather(in, out);
      case Operation::reduce_scatter: return worker_.reduce_scatter(in, out, Op::sum);
      case Operation::all_to_all: return worker_.all_to_all(in, out);
      case Operation::reduce: return worker_.reduce(in, out, Op::sum, root);
      case Operation::gather: return worker_.gather(in, out, root);
      case Operation::scatter: return worker_.scatter(in, out, root);
        // clang-format on
    }
  }

  double largest(double value) override {
    worker_.all_reduce(std::span(&value, 1), Op::max);
    return value;
  }

 private:
  void call_grouped(const Workload& workload, int root) {
    const auto& in = workload.inputs();
    const auto& out = workload.outputs();
    switch (workload.operation()) {
        // clang-format off
      case Operation::broadcast: return worker_.grouped_broadcast(out, root);
      case Operation::all_gather: return worker_.grouped_all_gather(in, out);
      case Operation::reduce_scatter: return worker_.grouped_reduce_scatter(in, out, Op::sum);
      default: return worker_.grouped_all_reduce(in, out, Op::sum);
        // clang-format on
    }
  }

  Worker worker_;
};

}  // namespace
}  // namespace platoon::bench

int main(int argc, char** argv) {
  try {
    platoon::bench::PlatoonLibrary library;
    return platoon::bench::run_benchmark(library, argc, argv);
  } catch (const std::bad_alloc&) {
    std::fputs("platoon bench: out of memory; lower --max-bytes\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "platoon bench: %s\n", error.what());
  }
  return 1;
}
