#pragma once

#include "collectives/cuda/kernel_bodies.hpp"
#include "collectives/elements/update.hpp"

// The kernel of the training rules, written as those of kernel_bodies.hpp are.

namespace platoon::collectives::cuda {

struct UpdateArguments {
  static constexpr const char* kKernel = "platoon_update";
  Step step;
  Update update;
};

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
  PLATOON_KERNEL_CODE Address address(int array, std::uint64_t index) const {
    return reinterpret_cast<Address>(arguments.update.arrays[array]) + index * sizeof(T);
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
