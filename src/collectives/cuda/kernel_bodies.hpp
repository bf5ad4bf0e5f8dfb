#pragma once

// What one thread of each GPU kernel does: copy, reduce and update. nvcc compiles this file for the
// GPU (kernels.cu), and the tests' simulator compiles it for the host. The template parameter
// Thread supplies everything that differs between the two:
//
//   unsigned index(), block(), blocks()           its position in the grid
//   T load<T>(GpuAddress), store(GpuAddress, T)   at a multiple of alignof(T)
//   float widen(Float16), widen(BFloat16); narrow(float, Float16&), narrow(float, BFloat16&)

#include <cstdint>
#include <type_traits>

#include "collectives/cuda/kernel_arguments.hpp"
#include "collectives/elements/arithmetic.hpp"

#ifdef __CUDACC__
#define PLATOON_KERNEL_CODE __device__ __forceinline__
#else
#define PLATOON_KERNEL_CODE inline
#endif

namespace platoon::collectives::cuda {

// N elements that are loaded or stored in one access.
template <class T, unsigned N>
struct alignas(N == 1 ? alignof(T) : kVectorBytes) Pack {
  T at[N];
};

// The threads of a block copy neighbouring words, so that their accesses coalesce.
template <class Word, class Thread>
PLATOON_KERNEL_CODE void copy_words(Thread& thread, GpuAddress to, GpuAddress from,
                                    unsigned bytes) {
  for (unsigned at = thread.index() * sizeof(Word); at + sizeof(Word) <= bytes;
       at += kThreadsPerBlock * sizeof(Word)) {
    thread.store(to + at, thread.template load<Word>(from + at));
  }
}

// The blocks take the tiles of all pieces in turn, so pieces of uneven size still load them evenly.
template <class Thread>
PLATOON_KERNEL_CODE void copy_body(Thread& thread, const CopyArguments& arguments) {
  std::uint64_t tile = thread.block();
  for (unsigned i = 0; i < arguments.count; ++i) {
    const CopyArguments::CopyPiece piece = arguments.pieces[i];
    const std::uint64_t tiles = (piece.bytes + kTileBytes - 1) / kTileBytes;
    for (; tile < tiles; tile += thread.blocks()) {
      const GpuAddress to = piece.to + tile * kTileBytes;
      const GpuAddress from = piece.from + tile * kTileBytes;
      const std::uint64_t rest = piece.bytes - tile * kTileBytes;
      const unsigned bytes = rest < kTileBytes ? static_cast<unsigned>(rest) : kTileBytes;
      unsigned done = 0;
      if ((to | from) % kVectorBytes == 0) {
        copy_words<Pack<std::uint32_t, 4>>(thread, to, from, done = bytes & ~(kVectorBytes - 1));
      } else if ((to | from) % 4 == 0) {
        copy_words<std::uint32_t>(thread, to, from, done = bytes & ~3U);
      }
      copy_words<std::uint8_t>(thread, to + done, from + done, bytes - done);
    }
    tile -= tiles;
  }
}

template <class T>
inline constexpr bool kIsHalf = detail::OneOf<T, Float16, BFloat16>;

template <class T, class Thread>
PLATOON_KERNEL_CODE auto value_of(Thread& thread, T element) {
  if constexpr (kIsHalf<T>) {
    return thread.widen(element);
  } else {
    return element;
  }
}

PLATOON_KERNEL_CODE GpuAddress source_of(const ReduceArguments& arguments, unsigned index) {
  return arguments.stride == 0 ? arguments.sources[index]
                               : arguments.sources[0] + index * arguments.stride;
}

// Reads N elements of every source before it writes any, which makes it safe in place.
template <class T, Op op, unsigned N, class Thread>
PLATOON_KERNEL_CODE void reduce_pack(Thread& thread, const ReduceArguments& arguments,
                                     std::uint64_t offset) {
  using Elements = Pack<T, N>;
  // The next source is loaded before the current one is used, to keep the memory system busy.
  Elements current = thread.template load<Elements>(arguments.sources[0] + offset);
  Elements next = current;
  if (arguments.count > 1) next = thread.template load<Elements>(source_of(arguments, 1) + offset);
  decltype(value_of(thread, T())) result[N];
  for (unsigned i = 0; i < N; ++i) result[i] = value_of(thread, current.at[i]);
  for (unsigned source = 2; source <= arguments.count; ++source) {
    current = next;
    if (source < arguments.count) {
      next = thread.template load<Elements>(source_of(arguments, source) + offset);
    }
    for (unsigned i = 0; i < N; ++i) {
      result[i] = combine<op>(result[i], value_of(thread, current.at[i]));
    }
  }
  for (unsigned i = 0; i < N; ++i) {
    if constexpr (op == Op::sum) {
      if (arguments.divisor > 1) result[i] = divided(result[i], arguments.divisor);
    }
    if constexpr (kIsHalf<T>) {
      thread.narrow(result[i], current.at[i]);
    } else {
      current.at[i] = result[i];
    }
  }
  thread.store(arguments.out + offset, current);
  if (arguments.second_out != 0) thread.store(arguments.second_out + offset, current);
}

// Reduces the first `vector_bytes` in vectors and the rest element by element. Alignment differs
// from rank to rank, so it must affect only the width of an access and never the result.
template <class T, Op op, class Thread>
PLATOON_KERNEL_CODE void reduce_as(Thread& thread, const ReduceArguments& arguments,
                                   std::uint64_t vector_bytes) {
  const std::uint64_t first = std::uint64_t{thread.block()} * kThreadsPerBlock + thread.index();
  const std::uint64_t threads = std::uint64_t{thread.blocks()} * kThreadsPerBlock;
  for (std::uint64_t at = first * kVectorBytes; at < vector_bytes; at += threads * kVectorBytes) {
    reduce_pack<T, op, kVectorBytes / sizeof(T)>(thread, arguments, at);
  }
  for (std::uint64_t at = vector_bytes + first * sizeof(T); at < arguments.bytes;
       at += threads * sizeof(T)) {
    reduce_pack<T, op, 1>(thread, arguments, at);
  }
}

// Picks the reduction for a type that has an order, and so a min and a max.
template <class T, class Thread>
PLATOON_KERNEL_CODE void reduce_ordered(Thread& thread, const ReduceArguments& arguments,
                                        std::uint64_t vector_bytes) {
  if (arguments.op == Op::product) {
    reduce_as<T, Op::product>(thread, arguments, vector_bytes);
  } else if (arguments.op == Op::min) {
    reduce_as<T, Op::min>(thread, arguments, vector_bytes);
  } else if (arguments.op == Op::max) {
    reduce_as<T, Op::max>(thread, arguments, vector_bytes);
  } else {
    reduce_as<T, Op::sum>(thread, arguments, vector_bytes);
  }
}

// The host has already turned bool into uint8, and complex sums into real ones.
template <class Thread>
PLATOON_KERNEL_CODE void reduce_body(Thread& thread, const ReduceArguments& arguments) {
  GpuAddress all = arguments.out | arguments.second_out | arguments.sources[0] | arguments.stride;
  for (unsigned i = 1; arguments.stride == 0 && i < arguments.count; ++i) {
    all |= arguments.sources[i];
  }
  const std::uint64_t wide =
      all % kVectorBytes == 0 ? arguments.bytes / kVectorBytes * kVectorBytes : 0;
  if (arguments.op == Op::bit_and)
    return reduce_as<std::uint8_t, Op::bit_and>(thread, arguments, wide);
  if (arguments.op == Op::bit_or)
    return reduce_as<std::uint8_t, Op::bit_or>(thread, arguments, wide);
  if (arguments.op == Op::bit_xor)
    return reduce_as<std::uint8_t, Op::bit_xor>(thread, arguments, wide);
  switch (arguments.type) {
      // clang-format off
    case DataType::int8: return reduce_ordered<std::int8_t>(thread, arguments, wide);
    case DataType::int16: return reduce_ordered<std::int16_t>(thread, arguments, wide);
    case DataType::int32: return reduce_ordered<std::int32_t>(thread, arguments, wide);
    case DataType::int64: return reduce_ordered<std::int64_t>(thread, arguments, wide);
    case DataType::uint16: return reduce_ordered<std::uint16_t>(thread, arguments, wide);
    case DataType::uint32: return reduce_ordered<std::uint32_t>(thread, arguments, wide);
    case DataType::uint64: return reduce_ordered<std::uint64_t>(thread, arguments, wide);
    case DataType::float16: return reduce_ordered<Float16>(thread, arguments, wide);
    case DataType::bfloat16: return reduce_ordered<BFloat16>(thread, arguments, wide);
    case DataType::float32: return reduce_ordered<float>(thread, arguments, wide);
    case DataType::float64: return reduce_ordered<double>(thread, arguments, wide);
    case DataType::complex64: return reduce_as<Complex<float>, Op::product>(thread, arguments, wide);
    case DataType::complex128: return reduce_as<Complex<double>, Op::product>(thread, arguments, wide);
    default: return reduce_ordered<std::uint8_t>(thread, arguments, wide);
      // clang-format on
  }
}

// The loop of the update kernel, which `as_stored` calls with the element type.
template <class Thread>
struct UpdateLoop {
  template <class T>
  PLATOON_KERNEL_CODE void operator()(T /*type*/, std::uint64_t count) const {
    using Value = std::conditional_t<kIsHalf<T>, float, T>;
    const Step step = arguments.step;
    const Value alpha =
        std::is_floating_point_v<Value> ? static_cast<Value>(arguments.update.alpha) : Value();
    const std::uint64_t threads = std::uint64_t{thread.blocks()} * kThreadsPerBlock;
    for (std::uint64_t i = std::uint64_t{thread.block()} * kThreadsPerBlock + thread.index();
         i < count; i += threads) {
      Value a = load<T>(0, i);
      Value b = load<T>(1, i);
      Value c = uses_c(step) ? load<T>(2, i) : Value();
      take_step(step, a, b, c, alpha);
      store<T>(0, i, a);
      if (writes_b(step)) store<T>(1, i, b);
      if (uses_c(step)) store<T>(2, i, c);
    }
  }

  template <class T>
  PLATOON_KERNEL_CODE GpuAddress address(int array, std::uint64_t index) const {
    return reinterpret_cast<GpuAddress>(arguments.update.arrays[array]) + index * sizeof(T);
  }
  template <class T>
  PLATOON_KERNEL_CODE auto load(int array, std::uint64_t index) const {
    return value_of(thread, thread.template load<T>(address<T>(array, index)));
  }
  template <class T, class Value>
  PLATOON_KERNEL_CODE void store(int array, std::uint64_t index, Value value) const {
    T element;
    if constexpr (kIsHalf<T>) {
      thread.narrow(value, element);
    } else {
      element = value;
    }
    thread.store(address<T>(array, index), element);
  }

  Thread& thread;
  const UpdateArguments& arguments;
};

template <class Thread>
PLATOON_KERNEL_CODE void update_body(Thread& thread, const UpdateArguments& arguments) {
  as_stored(arguments.update, UpdateLoop<Thread>{thread, arguments});
}

}  // namespace platoon::collectives::cuda
