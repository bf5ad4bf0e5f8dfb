#pragma once

// Conversions between float and the two 16-bit floating-point formats. They round to nearest with
// ties to even, and make a NaN quiet, as the x86 and Arm instructions do.

#include <bit>
#include <cstdint>

#include <platoon/types.hpp>

namespace platoon::collectives {

inline float to_float(BFloat16 value) {
  return std::bit_cast<float>(std::uint32_t{value.bits} << 16);
}

inline BFloat16 to_bfloat16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
  const std::uint32_t rounded = is_nan ? bits | 0x400000 : bits + 0x7fff + ((bits >> 16) & 1);
  return {static_cast<std::uint16_t>(rounded >> 16)};
}

inline float to_float(Float16 value) {
  const std::uint32_t sign = (value.bits & 0x8000U) << 16;
  const std::uint32_t magnitude = value.bits & 0x7fffU;
  std::uint32_t bits = (magnitude << 13) + ((127 - 15) << 23);
  if (magnitude >= 0x7c00) bits |= 0x7f800000;
  if (magnitude < 0x400) {
    bits = std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  }
  return std::bit_cast<float>(sign | bits);
}

inline Float16 to_float16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t magnitude = bits & 0x7fffffff;
  std::uint32_t half = 0;
  if (magnitude > 0x7f800000) {
    half = 0x7e00 | ((magnitude >> 13) & 0x3ff);
  } else if (magnitude >= std::bit_cast<std::uint32_t>(0x1p16F)) {
    half = 0x7c00;
  } else if (magnitude >= std::bit_cast<std::uint32_t>(0x1p-14F)) {
    half = (magnitude - ((127 - 15) << 23) + 0xfff + ((magnitude >> 13) & 1)) >> 13;
  } else {
    // The result is subnormal, with a unit of 2^-24. That is also the last place of 0.5F, so adding
    // 0.5F does the rounding.
    half = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7ff;
  }
  return {static_cast<std::uint16_t>(((bits >> 16) & 0x8000) | half)};
}

}  // namespace platoon::collectives
