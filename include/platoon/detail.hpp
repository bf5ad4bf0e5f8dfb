#pragma once

// Macros and helpers that the other public headers need. Programs must not use them, because they
// may change in any release.

#include <iterator>
#include <span>
#include <type_traits>
#include <utility>

#define PLATOON_API [[gnu::visibility("default")]]
// The members and nested classes of an exported class are exported too, unless marked with this.
#define PLATOON_INTERNAL [[gnu::visibility("hidden")]]

namespace platoon::collectives {
class Communicator;
}

namespace platoon::detail {

// A friend of the public classes, through which the library reaches their private members.
struct Access;

template <class T, class... Candidates>
concept OneOf = (std::is_same_v<std::remove_cv_t<T>, Candidates> || ...);

template <class Array>
using ElementOf = std::remove_pointer_t<decltype(std::data(std::declval<Array&>()))>;

// Whether a forwarded argument is a temporary that may own its elements, as a vector does and a
// span does not.
template <class Array>
concept TemporaryOwner =
    !std::is_lvalue_reference_v<Array> &&
    !std::ranges::enable_borrowed_range<std::remove_cv_t<Array>> && requires(Array & array) {
  std::size(array);
};

// A Buffer or ConstBuffer for an operation that outlives its call. It refuses temporary arrays.
// Exported functions take this type, so its name and layout must not change, or built programs
// would break.
template <class View>
struct Lasting : View {
  using View::View;
  Lasting() = default;
  Lasting(const View& view) : View(view) {}
  // Without the second parameter, Clang lets this constructor hide Buffer's constructor for named
  // arrays.
  template <TemporaryOwner Array>
  Lasting(Array&&, int = 0) = delete;  // async() needs an array that outlives it: give it a name
};

}  // namespace platoon::detail
