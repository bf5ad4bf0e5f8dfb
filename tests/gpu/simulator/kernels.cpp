#include "gpu/simulator/kernels.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>
#include <span>
#include <vector>

#include "collectives/cuda/kernel_bodies.hpp"
#include "collectives/elements/half.hpp"
#include "gpu/simulator/memory.hpp"
#include "gpu/simulator/settings.hpp"

namespace simulator {
namespace {

using namespace platoon;
using namespace platoon::collectives;
using namespace platoon::collectives::cuda;

// A range of memory that a kernel's arguments allow it to touch.
struct Range {
  GpuAddress begin;
  std::size_t bytes;
  bool writes;
  std::byte* host = nullptr;
};

std::vector<Range> ranges_of(const CopyArguments& arguments) {
  require(arguments.count <= CopyArguments::kMostPieces, "too many pieces");
  std::vector<Range> ranges;
  for (const CopyArguments::CopyPiece& piece : std::span(arguments.pieces, arguments.count)) {
    ranges.push_back({piece.from, piece.bytes, false});
    ranges.push_back({piece.to, piece.bytes, true});
  }
  return ranges;
}

std::vector<Range> ranges_of(const ReduceArguments& arguments) {
  require(arguments.stride != 0 || arguments.count <= ReduceArguments::kMostSources,
          "too many sources");
  std::vector<Range> ranges = {{arguments.out, arguments.bytes, true}};
  if (arguments.second_out != 0) ranges.push_back({arguments.second_out, arguments.bytes, true});
  for (unsigned i = 0; i < arguments.count; ++i) {
    ranges.push_back({source_of(arguments, i), arguments.bytes, false});
  }
  return ranges;
}

std::vector<Range> ranges_of(const UpdateArguments& arguments) {
  const auto& [step, update] = arguments;
  const bool writes[] = {true, writes_b(step), true};
  std::vector<Range> ranges;
  for (int i = 0; i < (uses_c(step) ? 3 : 2); ++i) {
    const Range read{reinterpret_cast<GpuAddress>(update.arrays[i]),
                     update.count * size_of(update.type), false};
    ranges.push_back(read);
    if (writes[i]) ranges.push_back({read.begin, read.bytes, true});
  }
  return ranges;
}

// A kernel's threads run in no fixed order, so an output must not overlap another buffer, unless
// the kernel works in place.
void check_overlaps(const std::vector<Range>& ranges, bool allows_in_place) {
  for (const Range& written : ranges) {
    for (const Range& other : ranges) {
      require(!written.writes || &other == &written ||
                  (allows_in_place && other.begin == written.begin) ||
                  other.begin >= written.begin + written.bytes ||
                  written.begin >= other.begin + other.bytes,
              "a kernel's output overlaps another of its buffers");
    }
  }
}

struct HostThread {
  unsigned index() const { return own_index; }
  unsigned block() const { return own_block; }
  unsigned blocks() const { return all_blocks; }

  template <class T>
  T load(GpuAddress from) {
    T value;
    std::memcpy(&value, locate(from, sizeof(T), alignof(T), false), sizeof value);
    return value;
  }
  template <class T>
  void store(GpuAddress to, const T& value) {
    std::memcpy(locate(to, sizeof(T), alignof(T), true), &value, sizeof value);
  }

  float widen(auto value) const { return to_float(value); }
  void narrow(float value, Float16& to) const { to = to_float16(value); }
  void narrow(float value, BFloat16& to) const { to = to_bfloat16(value); }

  // Accesses tend to go through the ranges in order, so the search starts at the last range found.
  [[gnu::noinline]] std::byte* locate(GpuAddress address, std::size_t bytes, std::size_t alignment,
                                      bool writes) {
    require(address % alignment == 0, "a misaligned access");
    for (std::size_t tried = 0; tried < ranges.size(); ++tried) {
      const Range& range = ranges[last];
      if (range.writes == writes && address >= range.begin &&
          address + bytes <= range.begin + range.bytes) {
        return range.host + (address - range.begin);
      }
      last = last + 1 == ranges.size() ? 0 : last + 1;
    }
    violation("a kernel went outside its buffers");
  }

  std::vector<Range> ranges;
  unsigned all_blocks = 0;
  unsigned own_block = 0;
  unsigned own_index = 0;
  std::size_t last = 0;
};

bool is_aborted(const StreamClock& stream_clock, AbortWord abort, unsigned blocks) {
  std::uint32_t value = 0;
  if (abort.word == 0) return false;
  if (is_device_address(abort.word)) {
    require(blocks == 1, "many blocks that each read a word across the bus");
    value = word_at(abort.word).value;
  } else {
    std::memcpy(&value, access(stream_clock, abort.word, sizeof value, false), sizeof value);
  }
  if (abort.relay != 0)
    std::memcpy(access(stream_clock, abort.relay, sizeof value, true), &value, sizeof value);
  return value != 0;
}

template <class Arguments, void (*body)(HostThread&, const Arguments&)>
Work launch(const void* pointer, unsigned blocks, unsigned threads) {
  require(blocks > 0 && threads == kThreadsPerBlock, "a grid that the kernel was not written for");
  return [arguments = *static_cast<const Arguments*>(pointer),
          blocks](const StreamClock& stream_clock) {
    if constexpr (!std::is_same_v<Arguments, UpdateArguments>) {
      if (is_aborted(stream_clock, arguments.abort, blocks)) return true;
    }
    HostThread thread{ranges_of(arguments), blocks};
    check_overlaps(thread.ranges, !std::is_same_v<Arguments, CopyArguments>);
    for (Range& range : thread.ranges) {
      range.host = access(stream_clock, range.begin, range.bytes, range.writes);
    }
    static std::minstd_rand random(seed());
    std::vector<unsigned> order(blocks);
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), random);
    for (const unsigned block : order) {
      thread.own_block = block;
      for (thread.own_index = 0; thread.own_index < kThreadsPerBlock; ++thread.own_index) {
        body(thread, arguments);
      }
    }
    return true;
  };
}

}  // namespace

CUfunction find_kernel(std::string_view name) {
  static CUfunc_st kernels[] = {
      {CopyArguments::kKernel, launch<CopyArguments, copy_body<HostThread>>},
      {ReduceArguments::kKernel, launch<ReduceArguments, reduce_body<HostThread>>},
      {UpdateArguments::kKernel, launch<UpdateArguments, update_body<HostThread>>}};
  for (CUfunc_st& kernel : kernels) {
    if (kernel.name == name) return &kernel;
  }
  return nullptr;
}

}  // namespace simulator
