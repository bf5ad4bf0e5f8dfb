#pragma once

// The loop that takes a step of update.hpp on arrays in host memory. It is apart from update.hpp
// because nvcc compiles that file too.

#include <cstring>

#include "collectives/elements/half.hpp"
#include "collectives/elements/update.hpp"

namespace platoon::collectives {

// The 16-bit floating-point types are computed in 32 bits. The arrays need no alignment.
template <class T>
auto load_element(const std::byte* array, std::size_t index) {
  T element;
  std::memcpy(&element, array + index * sizeof(T), sizeof(T));
  if constexpr (detail::OneOf<T, Float16, BFloat16>) {
    return to_float(element);
  } else {
    return element;
  }
}

template <class T>
void store_element(std::byte* array, std::size_t index, auto value) {
  T element;
  if constexpr (detail::OneOf<T, Float16>) {
    element = to_float16(value);
  } else if constexpr (detail::OneOf<T, BFloat16>) {
    element = to_bfloat16(value);
  } else {
    element = value;
  }
  std::memcpy(array + index * sizeof(T), &element, sizeof(T));
}

template <Step step>
void update_on_cpu(const Update& update) {
  as_stored(update, [&update]<class T>(T, std::size_t count) {
    using Value = decltype(load_element<T>(nullptr, 0));
    const auto [first, second, third] = update.arrays;
    const Value alpha =
        std::is_floating_point_v<Value> ? static_cast<Value>(update.alpha) : Value();
    for (std::size_t i = 0; i < count; ++i) {
      Value a = load_element<T>(first, i);
      Value b = load_element<T>(second, i);
      Value c = uses_c(step) ? load_element<T>(third, i) : Value();
      take_step(step, a, b, c, alpha);
      store_element<T>(first, i, a);
      if (writes_b(step)) store_element<T>(second, i, b);
      if (uses_c(step)) store_element<T>(third, i, c);
    }
  });
}

}  // namespace platoon::collectives
