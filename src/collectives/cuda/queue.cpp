#include "collectives/cuda/queue.hpp"

#include <algorithm>
#include <mutex>
#include <stdexcept>

#include <fmt/core.h>

#include "collectives/calls/signature.hpp"
#include "collectives/common/tuning.hpp"
#include "collectives/elements/arithmetic.hpp"

// Embeds the fatbin that kernels.cu is compiled to.
asm(".pushsection .rodata\n"
    ".balign 16\n"
    ".local platoon_kernels\n"
    "platoon_kernels: .incbin \"" PLATOON_FATBIN
    "\"\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] const char platoon_kernels[];

namespace platoon::collectives::cuda {
namespace {

// The number of blocks that stay resident on a multiprocessor, given each kernel's registers.
constexpr int kCopyBlocksPerProcessor = 4;
constexpr int kReduceBlocksPerProcessor = 2;

Owned<CUmodule> load_module(const CudaDevice& device) {
  CUmodule module = nullptr;
  const CUresult result = driver().ModuleLoadData(&module, platoon_kernels);
  if (result == CUDA_SUCCESS) return device.own(module, driver().ModuleUnload);
  int version = 0;
  driver().DriverGetVersion(&version);
  throw std::runtime_error(fmt::format(
      "cannot load Platoon's kernels on the {}: {}. They were built with CUDA {}.{}, and the "
      "driver is for CUDA {}.{}; update the driver, or build Platoon with a toolkit that suits "
      "the driver and the GPU",
      device.name(), explain(result), CUDA_VERSION / 1000, CUDA_VERSION % 1000 / 10, version / 1000,
      version % 1000 / 10));
}

}  // namespace

std::shared_ptr<const Kernels> load_kernels(const CudaDevice& device) {
  static std::mutex loading;
  static auto& loaded = *new std::weak_ptr<const Kernels>;
  const std::lock_guard lock(loading);
  if (auto kernels = loaded.lock()) return kernels;
  const auto kernels = std::make_shared<Kernels>(Kernels{load_module(device)});
  for (const auto& [function, name] : {std::pair(&kernels->copy, CopyArguments::kKernel),
                                       std::pair(&kernels->reduce, ReduceArguments::kKernel),
                                       std::pair(&kernels->update, UpdateArguments::kKernel)}) {
    check(driver().ModuleGetFunction(function, kernels->module.get(), name), "load a kernel");
  }
  loaded = kernels;
  return kernels;
}

Arithmetic::Arithmetic(const Reduction& reduction)
    : type(reduction.type()), op(reduction.op() == Op::average ? Op::sum : reduction.op()) {
  if (is_bitwise(op)) {
    type = DataType::uint8;
  } else if (type == DataType::boolean) {
    type = DataType::uint8;
    op = op == Op::sum || op == Op::max ? Op::max : Op::min;
  } else if (is_complex(type) && op == Op::sum) {
    type = type == DataType::complex64 ? DataType::float32 : DataType::float64;
  }
}

Queue::Queue(const CudaDevice& device, WaitFunction wait)
    : processors_(device.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)),
      stream_(device.make_stream()),
      kernels_(load_kernels(device)),
      relay_(device.allocate(sizeof(std::uint32_t))),
      wait_(std::move(wait)) {}

template <class Arguments>
void Queue::launch(CUfunction kernel, Arguments& arguments, std::size_t tiles,
                   int blocks_per_processor) {
  if (tiles == 0) return;
  const auto start = [this](CUfunction function, void* parameters, unsigned blocks) {
    check(driver().LaunchKernel(function, blocks, 1, 1, kThreadsPerBlock, 1, 1, 0, stream(),
                                &parameters, nullptr),
          "launch a kernel");
  };
  const auto blocks = std::min<std::size_t>(tiles, processors_ * blocks_per_processor);
  if (abort_word_ != 0) {
    const AbortWord on_host{abort_word_, address_of(relay_.get())};
    if (!is_relayed_ && blocks > 1) {
      CopyArguments nothing{.abort = on_host};
      start(kernels_->copy, &nothing, 1);
    }
    arguments.abort = is_relayed_ || blocks > 1 ? AbortWord{on_host.relay, 0} : on_host;
    is_relayed_ = true;
  }
  start(kernel, &arguments, blocks);
}

void Queue::copy(std::span<const CopyRegion> copies) {
  CopyArguments arguments{};
  std::size_t tiles = 0;
  for (const CopyRegion& one : copies) {
    if (one.bytes > 0 && one.to != one.from) {
      arguments.pieces[arguments.count++] = {address_of(one.to), address_of(one.from), one.bytes};
      tiles += divide_up(one.bytes, kTileBytes);
    }
    if (arguments.count == CopyArguments::kMostPieces || &one == &copies.back()) {
      launch(kernels_->copy, arguments, std::exchange(tiles, 0), kCopyBlocksPerProcessor);
      arguments.count = 0;
    }
  }
}

void Queue::copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  const CopyRegion one{to, from, bytes};
  copy({&one, 1});
}

void Queue::reduce(const Reduction& reduction, Reduction::Sources sources, std::size_t bytes,
                   std::byte* out, std::byte* second_out) {
  if (sources.size() == 1 && !reduction.divides() && second_out == nullptr) {
    return copy(out, sources[0], bytes);
  }
  ReduceArguments arguments{.out = address_of(out),
                            .second_out = address_of(second_out),
                            .bytes = bytes,
                            .count = static_cast<std::uint32_t>(sources.size())};
  std::transform(sources.begin(), sources.end(), arguments.sources, address_of);
  launch(reduction, arguments);
}

void Queue::reduce_strided(const Reduction& reduction, const std::byte* first, int count,
                           std::size_t stride, std::size_t bytes, std::byte* out) {
  ReduceArguments arguments{.out = address_of(out),
                            .bytes = bytes,
                            .stride = stride,
                            .count = static_cast<std::uint32_t>(count),
                            .sources = {address_of(first)}};
  launch(reduction, arguments);
}

void Queue::launch(const Reduction& reduction, ReduceArguments& arguments) {
  const Arithmetic arithmetic(reduction);
  arguments.divisor = reduction.divisor();
  arguments.type = arithmetic.type;
  arguments.op = arithmetic.op;
  launch(kernels_->reduce, arguments, divide_up(arguments.bytes, kTileBytes),
         kReduceBlocksPerProcessor);
}

}  // namespace platoon::collectives::cuda
