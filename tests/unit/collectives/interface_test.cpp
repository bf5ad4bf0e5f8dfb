// Checks, at compile time, the values, sizes and overloads that programs take from the public
// headers. A built program keeps these numbers, so changing one breaks it under a newer
// libplatoon.so.0.

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include <platoon/controller.hpp>
#include <platoon/global_dynamics.hpp>
#include <platoon/worker.hpp>

namespace platoon::testing {
namespace {

constexpr bool count_from_zero(auto... values) {
  int next = 0;
  return ((static_cast<int>(values) == next++) && ...);
}

using enum DataType;
static_assert(count_from_zero(Op::sum, Op::product, Op::min, Op::max, Op::average, Op::bit_and,
                              Op::bit_or, Op::bit_xor));
static_assert(count_from_zero(boolean, int8, int16, int32, int64, uint8, uint16, uint32, uint64,
                              float16, bfloat16, float32, float64, complex64, complex128));
static_assert(count_from_zero(param_sync::Locking::lock_free, param_sync::Locking::locked));

template <class T>
constexpr std::size_t kWords = sizeof(T) / sizeof(void*);

static_assert(kWords<ConstBuffer> == 4 && kWords<Buffer> == 4);
static_assert(std::is_trivially_copyable_v<Buffer>);
static_assert(kWords<Array> == 9 + kWords<std::string>);
static_assert(kWords<Handle> == 1 && kWords<Group> == 2 && kWords<Worker> == 3);
static_assert(kWords<Controller> == 2 && kWords<GlobalDynamics> == 1);
static_assert(kWords<param_sync::Easgd> == 2 && kWords<param_sync::Asgd> == 2);

template <class Calls, class Argument>
constexpr bool kSends = requires(Calls calls) {
  calls.send(std::declval<Argument>(), 0);
};
template <class Calls, class Argument>
constexpr bool kReceives = requires(Calls calls) {
  calls.receive(std::declval<Argument>(), 0);
};

using Async = Operations<Handle>;
template <class... Arguments>
constexpr bool kAsyncTakes = ((kSends<Async, Arguments> && kReceives<Async, Arguments>)&&...);
template <class... Arguments>
constexpr bool kOnlyBlockingTakes = ((kSends<Group, Arguments> && kReceives<Group, Arguments> &&
                                      !kSends<Async, Arguments> &&
                                      !kReceives<Async, Arguments>)&&...);

static_assert(kAsyncTakes<std::vector<int>&, std::array<int, 2>&, SharedArray<int>&>);
static_assert(kAsyncTakes<std::span<int>, Buffer, const Buffer&>);
static_assert(kSends<Async, ConstBuffer> && !kReceives<Async, ConstBuffer>);
static_assert(kSends<Async, const std::vector<int>&> && kSends<Async, std::string_view>);
static_assert(kOnlyBlockingTakes<std::vector<int>, std::array<int, 2>, SharedArray<int>>);
static_assert(!kSends<Async, const std::vector<int>>);

}  // namespace
}  // namespace platoon::testing
