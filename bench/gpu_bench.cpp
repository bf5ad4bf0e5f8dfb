// The baselines with which scripts/gpu-check compares `platoon bench -- --gpu`:
//
//   gpu_bench nccl OPTION...     the all-reduce of NCCL alone, in its blocking mode
//   gpu_bench staged OPTION...   Platoon's all-reduce in pinned host memory, with a copy each way
//   gpu_bench kernel BYTES       GB/s of memory traffic in the reduction kernel, and in a copy

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <string>

#include <platoon/worker.hpp>

#include "bench/benchmark.hpp"
#include "bench/gpu_memory.hpp"
#include "collectives/nccl/communicator.hpp"

namespace {

using namespace platoon;
using namespace platoon::collectives;

class OnGpu : public bench::Library {
 public:
  int rank() const override { return worker_.rank(); }
  int ranks() const override { return worker_.size(); }
  double largest(double value) override {
    worker_.all_reduce(std::span(&value, 1), Op::max);
    return value;
  }
  std::unique_ptr<bench::Memory> open_memory(const bench::Options& options) override {
    if (options.type != DataType::float32 || options.grouped > 0 ||
        options.operations != std::vector{bench::Operation::all_reduce}) {
      throw bench::UsageError("this program times a plain all-reduce of float32");
    }
    prepare(options);
    return bench::open_gpu_memory(worker_.device_index());
  }

 protected:
  virtual void prepare(const bench::Options& options) = 0;

  Worker worker_;
  const cuda::CudaDevice device_{worker_.device_index()};
  const cuda::ContextGuard context_guard_{device_};
};

class PlainNccl final : public OnGpu {
 public:
  void call(const bench::Workload& workload, int /*root*/) override {
    const Buffer& out = workload.outputs()[0];
    check(nccl_.AllReduce(workload.inputs()[0].data(), out.data(), out.count(), nccl::Type::float32,
                          nccl::Operator::sum, handle_, out.stream()));
  }

 private:
  static constexpr auto check = nccl::Comm::check;

  void prepare(const bench::Options& /*options*/) override {
    nccl::UniqueId id{};
    if (rank() == 0) check(nccl_.GetUniqueId(&id));
    worker_.broadcast({&id, sizeof id, DataType::uint8}, 0);
    nccl::Config config;
    check(nccl_.CommInitRankConfig(&handle_, ranks(), id, rank(), &config));
  }

  const nccl::NcclLibrary& nccl_ = nccl::library();
  nccl::Handle handle_ = nullptr;
};

void copy(const void* to, const void* from, std::size_t bytes, CUstream stream) {
  cuda::check(
      cuda::driver().MemcpyAsync(cuda::address_of(to), cuda::address_of(from), bytes, stream),
      "copy");
}

void synchronize(CUstream stream) { cuda::check(cuda::driver().StreamSynchronize(stream), "wait"); }

class Staged final : public OnGpu {
 public:
  void call(const bench::Workload& workload, int /*root*/) override {
    const Buffer& out = workload.outputs()[0];
    copy(host_.get(), workload.inputs()[0].data(), out.bytes(), out.stream());
    synchronize(out.stream());
    worker_.all_reduce({host_.get(), out.count(), out.type()}, Op::sum);
    copy(out.data(), host_.get(), out.bytes(), out.stream());
  }

 private:
  void prepare(const bench::Options& options) override {
    host_ = device_.allocate_pinned(options.max_bytes);
  }

  std::shared_ptr<std::byte> host_;
};

// A copy passes over its bytes twice, and a sum of two buffers three times.
void time_kernel(std::size_t bytes) {
  const cuda::CudaDevice device(Worker().device_index());
  const cuda::ContextGuard context_guard(device);
  cuda::Queue queue(device, nullptr);
  const std::shared_ptr<std::byte> memory = device.allocate(3 * bytes);
  // The kernel checks an abort word, as it does on the IPC path, so that its cost is measured too.
  const std::shared_ptr<std::byte> abort_word = device.allocate_pinned(4);
  std::fill_n(abort_word.get(), 4, std::byte{0});
  CUdeviceptr address = 0;
  cuda::check(cuda::driver().MemHostGetDevicePointer(&address, abort_word.get(), 0), "map a word");
  queue.set_abort_word(address);
  std::byte* out = memory.get();
  const std::byte* sources[] = {out + bytes, out + 2 * bytes};
  const auto bandwidth = [&](double passes, const auto& work) {
    constexpr int kCalls = 50;
    work();
    synchronize(queue.stream());
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < kCalls; ++call) work();
    synchronize(queue.stream());
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    return passes * static_cast<double>(bytes) * kCalls / time.count() / 1e9;
  };
  const Reduction sum(DataType::float32, Op::sum, 2);
  const double kernel = bandwidth(3, [&] {
    queue.note_wait();
    queue.reduce(sum, sources, bytes, out);
  });
  const double copied = bandwidth(2, [&] { copy(out, sources[0], bytes, queue.stream()); });
  std::printf("%g %g\n", kernel, copied);
}

int run(bench::Library&& library, int argc, char** argv) {
  return bench::run_benchmark(library, argc - 1, argv + 1);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const std::string what = argc > 1 ? argv[1] : "";
    if (what == "nccl") return run(PlainNccl(), argc, argv);
    if (what == "staged") return run(Staged(), argc, argv);
    if (what != "kernel" || argc != 3)
      throw std::runtime_error("give nccl, staged or kernel BYTES");
    time_kernel(std::stoull(argv[2]));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gpu_bench: %s\n", error.what());
    return 1;
  }
}
