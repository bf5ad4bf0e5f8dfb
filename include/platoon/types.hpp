#pragma once

// The element types and the reductions that operations support.

#include <bit>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include <platoon/detail.hpp>

namespace platoon {

// On bool, sum and max are "or", product and min are "and". Integers wrap around, and their average
// rounds toward zero. Complex numbers have no min or max, and bool has no average. The bitwise
// reductions are for integers and bool.
enum class Op : std::uint8_t { sum, product, min, max, average, bit_and, bit_or, bit_xor };

enum class DataType : std::uint8_t {
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
  complex64,
  complex128,
};

// The bits of the two 16-bit floating-point formats, for which C++20 has no types.
struct Float16 {
  std::uint16_t bits;
};
struct BFloat16 {
  std::uint16_t bits;
};

// Bytes per element, or 0 for a value that names no type.
constexpr std::size_t size_of(DataType type) {
  constexpr std::uint8_t sizes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16};
  const auto index = static_cast<std::size_t>(type);
  return index < sizeof sizes ? sizes[index] : 0;
}

template <class T>
concept Element = (std::is_integral_v<T> && sizeof(T) <= 8) ||
                  detail::OneOf<T, std::byte, Float16, BFloat16, float, double, std::complex<float>,
                                std::complex<double>>;

template <Element T>
constexpr DataType data_type_of() {
  if (detail::OneOf<T, bool>) return DataType::boolean;
  // Whether char is signed depends on the host, and a job's hosts must agree.
  if (detail::OneOf<T, char, std::byte>) return DataType::uint8;
  if (detail::OneOf<T, Float16>) return DataType::float16;
  if (detail::OneOf<T, BFloat16>) return DataType::bfloat16;
  if (detail::OneOf<T, float>) return DataType::float32;
  if (detail::OneOf<T, double>) return DataType::float64;
  if (detail::OneOf<T, std::complex<float>>) return DataType::complex64;
  if (detail::OneOf<T, std::complex<double>>) return DataType::complex128;
  const DataType narrowest = std::is_signed_v<T> ? DataType::int8 : DataType::uint8;
  return static_cast<DataType>(static_cast<int>(narrowest) + std::countr_zero(sizeof(T)));
}

}  // namespace platoon
