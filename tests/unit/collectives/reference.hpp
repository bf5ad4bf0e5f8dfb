#pragma once

// A plain reference for the reductions, with which tests compare the library's results. It shares
// no code with the library.

#include <complex>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <platoon/types.hpp>

namespace platoon::testing {

using Bytes = std::vector<std::byte>;

inline constexpr int kDataTypes = static_cast<int>(DataType::complex128) + 1;
inline constexpr int kOps = static_cast<int>(Op::bit_xor) + 1;

bool is_defined(DataType type, Op op);

// The value of a 16-bit floating-point number with this many bits of fraction.
double decode_half(std::uint16_t bits, int fraction_bits);

// Integers take any value. Floating-point values are so few and small that a sum or a product of
// eight is exact in every type and in any order.
Bytes random_elements(DataType type, std::size_t count, std::uint64_t seed);

Bytes reference_reduction(DataType type, Op op, const std::vector<Bytes>& inputs);

// Whether two elements are equal in value. Averages may differ by rounding.
bool same_element(DataType type, Op op, const std::byte* a, const std::byte* b);

}  // namespace platoon::testing
