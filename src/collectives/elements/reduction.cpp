#include "collectives/elements/reduction.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#include <immintrin.h>
#endif

#include <array>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "collectives/elements/arithmetic.hpp"
#include "collectives/elements/half.hpp"

// The kernels are plain loops of fixed length, which the compiler turns into vector instructions:
// once for the build's baseline (SSE2, NEON) and, on x86, once more for AVX2.

namespace platoon::collectives {
namespace {

// A format loads N elements from memory as values to compute with, and stores them back.
template <class T>
struct NativeFormat {
  using Value = T;
  static constexpr std::size_t kBytes = sizeof(T);
  template <std::size_t N>
  static void load(T (&values)[N], const std::byte* from) {
    for (std::size_t i = 0; i < N; ++i) std::memcpy(&values[i], from + i * kBytes, kBytes);
  }
  template <std::size_t N>
  static void store(const T (&values)[N], std::byte* to) {
    for (std::size_t i = 0; i < N; ++i) std::memcpy(to + i * kBytes, &values[i], kBytes);
  }
};

template <class Half, Half (*narrow)(float)>
struct WidenedFormat {
  using Value = float;
  static constexpr std::size_t kBytes = 2;
  template <std::size_t N>
  static void load(float (&values)[N], const std::byte* from) {
    std::uint16_t bits[N];
    NativeFormat<std::uint16_t>::load(bits, from);
    for (std::size_t i = 0; i < N; ++i) values[i] = to_float(Half{bits[i]});
  }
  template <std::size_t N>
  static void store(const float (&values)[N], std::byte* to) {
    std::uint16_t bits[N];
    for (std::size_t i = 0; i < N; ++i) bits[i] = narrow(values[i]).bits;
    NativeFormat<std::uint16_t>::store(bits, to);
  }
};

using SoftwareFloat16 = WidenedFormat<Float16, to_float16>;

// Reads N elements of every source before it writes any, which makes it safe in place.
template <class Format, Op op, bool divide, std::size_t N>
void reduce_block(std::byte* out, Reduction::Sources sources, std::size_t offset, int divisor) {
  using Value = typename Format::Value;
  Value result[N];
  Format::load(result, sources[0] + offset);
  for (std::size_t source = 1; source < sources.size(); ++source) {
    Value next[N];
    Format::load(next, sources[source] + offset);
    for (std::size_t i = 0; i < N; ++i) result[i] = combine<op>(result[i], next[i]);
  }
  if constexpr (divide) {
    if (divisor > 1) {
      for (Value& value : result) value = divided(value, divisor);
    }
  }
  Format::store(result, out + offset);
}

template <class Format, Op op, bool divide>
void reduce_all(std::byte* out, Reduction::Sources sources, std::size_t bytes, int divisor) {
  constexpr std::size_t kLanes =
      (sizeof(typename Format::Value) < 4 ? 32 : 64) / sizeof(typename Format::Value);
  constexpr std::size_t kStep = kLanes * Format::kBytes;
  std::size_t offset = 0;
  for (; offset + kStep <= bytes; offset += kStep) {
    reduce_block<Format, op, divide, kLanes>(out, sources, offset, divisor);
  }
  for (; offset < bytes; offset += Format::kBytes) {
    reduce_block<Format, op, divide, 1>(out, sources, offset, divisor);
  }
}

struct Baseline {
  using Float16Format = SoftwareFloat16;
  template <class Format, Op op, bool divide = false>
  [[gnu::flatten]] static void run(std::byte* out, Reduction::Sources sources, std::size_t bytes,
                                   int divisor) {
    reduce_all<Format, op, divide>(out, sources, bytes, divisor);
  }
};

#if defined(__x86_64__)
struct HardwareFloat16 : SoftwareFloat16 {
  template <std::size_t N>
  [[gnu::target("avx2,f16c")]] static void load(float (&values)[N], const std::byte* from) {
    if constexpr (N == 1) SoftwareFloat16::load(values, from);
    for (std::size_t i = 0; i + 8 <= N; i += 8) {
      const __m128i halves = _mm_loadu_si128(reinterpret_cast<const __m128i_u*>(from + 2 * i));
      _mm256_storeu_ps(values + i, _mm256_cvtph_ps(halves));
    }
  }
  template <std::size_t N>
  [[gnu::target("avx2,f16c")]] static void store(const float (&values)[N], std::byte* to) {
    if constexpr (N == 1) SoftwareFloat16::store(values, to);
    for (std::size_t i = 0; i + 8 <= N; i += 8) {
      const __m128i halves =
          _mm256_cvtps_ph(_mm256_loadu_ps(values + i), _MM_FROUND_TO_NEAREST_INT);
      _mm_storeu_si128(reinterpret_cast<__m128i_u*>(to + 2 * i), halves);
    }
  }
};

// FMA is left out, because it would round differently from the job's hosts that lack it.
struct Avx2 {
  using Float16Format = HardwareFloat16;
  template <class Format, Op op, bool divide = false>
  [[gnu::target("avx2,f16c"), gnu::flatten]] static void run(std::byte* out,
                                                             Reduction::Sources sources,
                                                             std::size_t bytes, int divisor) {
    reduce_all<Format, op, divide>(out, sources, bytes, divisor);
  }
};
#else
using Avx2 = Baseline;
#endif

// The kernels of one type, indexed by Op. The bitwise reductions are not among them.
using KernelsByOp = std::array<Reduction::Kernel, 5>;

// The kernels of a type that has a min and a max. Sums and products use the format `Modular`, which
// lets a signed type share the kernels of its unsigned twin.
template <class Set, class Format, class Modular = Format>
constexpr KernelsByOp kOrdered = {
    Set::template run<Modular, Op::sum>, Set::template run<Modular, Op::product>,
    Set::template run<Format, Op::min>, Set::template run<Format, Op::max>,
    Set::template run<Format, Op::sum, true>};

template <class Set, class T>
constexpr KernelsByOp kInteger =
    kOrdered<Set, NativeFormat<T>, NativeFormat<std::make_unsigned_t<T>>>;

template <class Set, class T>
constexpr KernelsByOp kComplex = {Set::template run<NativeFormat<T>, Op::sum>,
                                  Set::template run<NativeFormat<Complex<T>>, Op::product>, nullptr,
                                  nullptr, Set::template run<NativeFormat<T>, Op::sum, true>};

template <class Set, Reduction::Kernel all = Set::template run<NativeFormat<std::uint8_t>, Op::min>,
          Reduction::Kernel any = Set::template run<NativeFormat<std::uint8_t>, Op::max>>
constexpr KernelsByOp kBoolean = {any, all, all, any, nullptr};

// The kernels of one instruction set, indexed by DataType.
template <class Set>
constexpr std::array kTable = {
    kBoolean<Set>,
    kInteger<Set, std::int8_t>,
    kInteger<Set, std::int16_t>,
    kInteger<Set, std::int32_t>,
    kInteger<Set, std::int64_t>,
    kInteger<Set, std::uint8_t>,
    kInteger<Set, std::uint16_t>,
    kInteger<Set, std::uint32_t>,
    kInteger<Set, std::uint64_t>,
    kOrdered<Set, typename Set::Float16Format>,
    kOrdered<Set, WidenedFormat<BFloat16, to_bfloat16>>,
    kOrdered<Set, NativeFormat<float>>,
    kOrdered<Set, NativeFormat<double>>,
    kComplex<Set, float>,
    kComplex<Set, double>,
};

template <class Set>
Reduction::Kernel kernel_for(DataType type, Op op) {
  using Bytes = NativeFormat<std::uint8_t>;
  if (op == Op::bit_and) return Set::template run<Bytes, Op::bit_and>;
  if (op == Op::bit_or) return Set::template run<Bytes, Op::bit_or>;
  if (op == Op::bit_xor) return Set::template run<Bytes, Op::bit_xor>;
  return kTable<Set>[static_cast<std::size_t>(type)][static_cast<std::size_t>(op)];
}

InstructionSet detect_instruction_set() {
#if defined(__x86_64__)
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 &&
      (ecx & bit_F16C) != 0) {
    return InstructionSet::avx2;
  }
#endif
  return InstructionSet::baseline;
}

}  // namespace

InstructionSet best_instruction_set() {
  static const InstructionSet best = detect_instruction_set();
  return best;
}

Reduction::Reduction(DataType type, Op op, int ranks, InstructionSet set)
    : kernel_(set == InstructionSet::avx2 ? kernel_for<Avx2>(type, op)
                                          : kernel_for<Baseline>(type, op)),
      divisor_(op == Op::average ? ranks : 1),
      type_(type),
      op_(op) {}

void Reduction::operator()(std::byte* out, const std::byte* left, const std::byte* right,
                           std::size_t bytes) const {
  const std::array sources = {left, right};
  kernel_(out, sources, bytes, divisor_);
}

void Reduction::operator()(std::byte* out, const std::byte* only, std::size_t bytes) const {
  if (divides()) return kernel_(out, {&only, 1}, bytes, divisor_);
  if (out != only && bytes > 0) std::memcpy(out, only, bytes);
}

Reduction Reduction::dividing_if(bool divides) const {
  Reduction step = *this;
  if (!divides) step.divisor_ = 1;
  return step;
}

}  // namespace platoon::collectives
