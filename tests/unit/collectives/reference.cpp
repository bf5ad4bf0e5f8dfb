#include "unit/collectives/reference.hpp"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>

namespace platoon::testing {
namespace {

using Number = std::complex<double>;

bool is_floating(DataType type) { return type >= DataType::float16; }
bool is_complex(DataType type) { return type >= DataType::complex64; }
bool is_signed(DataType type) { return type >= DataType::int8 && type <= DataType::int64; }

template <class T>
T load(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
void store(std::byte* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

// Encodes the nearest magnitude at or above that of `value`. Bisection works because positive
// values grow with their bits.
std::uint16_t encode_half(double value, int fraction_bits) {
  int below = -1;
  int above = 0x7fff >> fraction_bits << fraction_bits;
  while (above - below > 1) {
    const int middle = (below + above) / 2;
    (decode_half(middle, fraction_bits) < std::abs(value) ? below : above) = middle;
  }
  return above | (std::signbit(value) ? 0x8000 : 0);
}

Number load_number(DataType type, const std::byte* from) {
  if (type == DataType::float16) return decode_half(load<std::uint16_t>(from), 10);
  if (type == DataType::bfloat16) return decode_half(load<std::uint16_t>(from), 7);
  if (type == DataType::float32) return load<float>(from);
  if (type == DataType::float64) return load<double>(from);
  if (type == DataType::complex64) return {load<float>(from), load<float>(from + 4)};
  return {load<double>(from), load<double>(from + 8)};
}

void store_number(DataType type, std::byte* to, Number value) {
  if (type == DataType::float16) store(to, encode_half(value.real(), 10));
  if (type == DataType::bfloat16) store(to, encode_half(value.real(), 7));
  if (type == DataType::float32) store(to, static_cast<float>(value.real()));
  if (type == DataType::float64) store(to, value.real());
  if (type == DataType::complex64) store(to, std::complex<float>(value));
  if (type == DataType::complex128) store(to, value);
}

// Cuts a value down to the type's width, then extends it by its sign or by zeros.
std::uint64_t wrap(DataType type, std::uint64_t value) {
  const std::size_t spare = 64 - 8 * size_of(type);
  return is_signed(type) ? static_cast<std::int64_t>(value << spare) >> spare
                         : value << spare >> spare;
}

std::uint64_t load_integer(DataType type, const std::byte* from) {
  static_assert(std::endian::native == std::endian::little);
  std::uint64_t value = 0;
  std::memcpy(&value, from, size_of(type));
  return wrap(type, value);
}

std::uint64_t reduce_integers(DataType type, Op op, const std::vector<Bytes>& inputs,
                              std::size_t offset) {
  const std::uint64_t flip = is_signed(type) ? std::uint64_t{1} << 63 : 0;
  std::uint64_t result = load_integer(type, &inputs[0][offset]);
  for (std::size_t i = 1; i < inputs.size(); ++i) {
    const std::uint64_t next = load_integer(type, &inputs[i][offset]);
    if (op == Op::sum || op == Op::average) result += next;
    if (op == Op::product) result *= next;
    if (op == Op::bit_and) result &= next;
    if (op == Op::bit_or) result |= next;
    if (op == Op::bit_xor) result ^= next;
    if (op == Op::min && (next ^ flip) < (result ^ flip)) result = next;
    if (op == Op::max && (next ^ flip) > (result ^ flip)) result = next;
  }
  if (type == DataType::boolean) return result != 0;
  result = wrap(type, result);
  if (op != Op::average) return result;
  return is_signed(type) ? static_cast<std::int64_t>(result) / std::ssize(inputs)
                         : result / inputs.size();
}

Number reduce_numbers(DataType type, Op op, const std::vector<Bytes>& inputs, std::size_t offset) {
  Number result = load_number(type, &inputs[0][offset]);
  for (std::size_t i = 1; i < inputs.size(); ++i) {
    const Number next = load_number(type, &inputs[i][offset]);
    if (op == Op::sum || op == Op::average) result += next;
    if (op == Op::product) result *= next;
    if (op == Op::min) result = std::min(result.real(), next.real());
    if (op == Op::max) result = std::max(result.real(), next.real());
  }
  return op == Op::average ? result / static_cast<double>(inputs.size()) : result;
}

}  // namespace

bool is_defined(DataType type, Op op) {
  if (op > Op::average) return !is_floating(type);
  if (type == DataType::boolean) return op != Op::average;
  return !is_complex(type) || (op != Op::min && op != Op::max);
}

double decode_half(std::uint16_t bits, int fraction_bits) {
  const int top_exponent = 0x7fff >> fraction_bits;
  const int exponent = (bits & 0x7fff) >> fraction_bits;
  const int fraction = bits & ((1 << fraction_bits) - 1);
  double magnitude = std::ldexp(fraction + (exponent > 0 ? 1 << fraction_bits : 0),
                                std::max(exponent, 1) - top_exponent / 2 - fraction_bits);
  if (exponent == top_exponent) magnitude = fraction == 0 ? INFINITY : NAN;
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

Bytes random_elements(DataType type, std::size_t count, std::uint64_t seed) {
  constexpr double kValues[] = {-2, -1, -0.5, -0.25, 0.25, 0.5, 1, 2};
  std::mt19937_64 random(seed);
  Bytes bytes(count * size_of(type));
  for (std::size_t offset = 0; offset < bytes.size(); offset += size_of(type)) {
    std::uint64_t bits = random();
    if (type == DataType::boolean) bits &= 1;
    if (is_floating(type)) {
      store_number(type, &bytes[offset],
                   {kValues[bits % 8], static_cast<double>(bits / 8 % 3) - 1});
    } else {
      std::memcpy(&bytes[offset], &bits, size_of(type));
    }
  }
  return bytes;
}

Bytes reference_reduction(DataType type, Op op, const std::vector<Bytes>& inputs) {
  Bytes result(inputs[0].size());
  for (std::size_t offset = 0; offset < result.size(); offset += size_of(type)) {
    if (is_floating(type)) {
      store_number(type, &result[offset], reduce_numbers(type, op, inputs, offset));
    } else {
      const std::uint64_t value = reduce_integers(type, op, inputs, offset);
      std::memcpy(&result[offset], &value, size_of(type));
    }
  }
  return result;
}

bool same_element(DataType type, Op op, const std::byte* a, const std::byte* b) {
  if (std::memcmp(a, b, size_of(type)) == 0) return true;
  if (!is_floating(type)) return false;
  const double rounding = type == DataType::bfloat16  ? 0x1p-6
                          : type == DataType::float16 ? 0x1p-8
                                                      : 0x1p-21;
  return std::norm(load_number(type, a) - load_number(type, b)) <=
         (op == Op::average ? rounding * rounding : 0);
}

}  // namespace platoon::testing
