#pragma once

// The element-wise steps of the training rules (EASGD, ASGD and Downpour). The CPU's loop and the
// GPU's kernel share this code, and so give the same bits.

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include <platoon/types.hpp>

namespace platoon::collectives {

// Each step works on the arrays a and b, and some also on c.
enum class Step : std::uint8_t {
  add,         // a += b
  difference,  // a -= b, but 0 where they are the same, even if infinite or NaN
  elastic,     // asynchronous EASGD: d = alpha (a - b); a -= d; b += d
  pull,        // synchronous EASGD: c = alpha (a - b); a -= c
  catch_up,    // ASGD: b += a - c; a = c = b
  downpour,    // Downpour: b += c; a = b; c = 0
};

constexpr bool uses_alpha(Step step) { return step == Step::elastic || step == Step::pull; }
constexpr bool uses_c(Step step) { return step >= Step::pull; }
constexpr bool writes_b(Step step) { return step == Step::elastic || step > Step::pull; }

// The operands of one step: arrays of one type and count, none of which overlaps another.
struct Update {
  DataType type = DataType::float32;
  std::uint64_t count = 0;
  std::byte* arrays[3] = {};
  double alpha = 0;
};

// Takes a step on one element. T is a floating-point type or an unsigned one. Signed integers use
// the unsigned type, whose arithmetic gives the same bits and cannot overflow.
template <class T>
constexpr void take_step(Step step, T& a, T& b, T& c, T alpha) {
  switch (step) {
    case Step::add:
      a += b;
      break;
    case Step::difference:
      a = a == b || (a != a && b != b) ? T() : T(a - b);  // NOLINT(misc-redundant-expression)
      break;
    case Step::elastic:
    case Step::pull:
      c = alpha * T(a - b);
      a -= c;
      b += c;
      break;
    case Step::catch_up:
      a = c = b += T(a - c);
      break;
    case Step::downpour:
      a = b += c;
      c = T();
      break;
  }
}

// Calls `loop(T(), count)`, where T is the type in which the elements are stored. A complex number
// counts as two real ones.
template <class Loop>
constexpr void as_stored(const Update& update, const Loop& loop) {
  switch (update.type) {
      // clang-format off
    case DataType::int16: case DataType::uint16: return loop(std::uint16_t(), update.count);
    case DataType::int32: case DataType::uint32: return loop(std::uint32_t(), update.count);
    case DataType::int64: case DataType::uint64: return loop(std::uint64_t(), update.count);
    case DataType::float16: return loop(Float16(), update.count);
    case DataType::bfloat16: return loop(BFloat16(), update.count);
    case DataType::float32: return loop(float(), update.count);
    case DataType::float64: return loop(double(), update.count);
    case DataType::complex64: return loop(float(), 2 * update.count);
    case DataType::complex128: return loop(double(), 2 * update.count);
    default: return loop(std::uint8_t(), update.count);
      // clang-format on
  }
}

}  // namespace platoon::collectives
