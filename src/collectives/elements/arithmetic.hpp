#pragma once

// How a reduction combines two elements. The CPU's and the GPU's kernels share this code, and so
// give the same bits.

#include <type_traits>

#include <platoon/types.hpp>

namespace platoon::collectives {

// Converts an integer to an unsigned type at least as wide as int, whose arithmetic wraps around
// where signed arithmetic would overflow.
template <class T>
constexpr auto wrapping(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::make_unsigned_t<decltype(+value)>>(+value);
  } else {
    return value;
  }
}

// This replaces std::complex, which multiplies through a library call that tries to recover
// infinities.
template <class T>
struct Complex {
  T real, imaginary;
  constexpr Complex operator*(Complex other) const {
    return {real * other.real - imaginary * other.imaginary,
            real * other.imaginary + imaginary * other.real};
  }
};

// The bitwise reductions work byte by byte, whatever the type.
constexpr bool is_bitwise(Op op) { return op >= Op::bit_and; }

// A NaN on either side wins a min or a max, so that divergence is not hidden.
template <Op op, class T>
constexpr T combine(T a, T b) {
  if constexpr (op == Op::sum) {
    return static_cast<T>(wrapping(a) + wrapping(b));
  } else if constexpr (op == Op::product) {
    return static_cast<T>(wrapping(a) * wrapping(b));
  } else if constexpr (op == Op::bit_and) {
    return a & b;
  } else if constexpr (op == Op::bit_or) {
    return a | b;
  } else if constexpr (op == Op::bit_xor) {
    return a ^ b;
  } else {
    return ((op == Op::min ? a <= b : a >= b) | (a != a)) ? a : b;  // NOLINT(misc-redundant-*)
  }
}

template <class T>
constexpr T divided(T sum, int divisor) {
  return static_cast<T>(sum / static_cast<decltype(sum / divisor)>(divisor));
}

}  // namespace platoon::collectives
