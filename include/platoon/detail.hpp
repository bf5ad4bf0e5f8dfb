#pragma once

// What the other headers are made with. Programs must use none of it: it may change in any release.

#include <iterator>
#include <span>
#include <type_traits>
#include <utility>

#define PLATOON_API [[gnu::visibility("default")]]
// The members of an exported class, nested classes too, are exported unless they say this.
#define PLATOON_INTERNAL [[gnu::visibility("hidden")]]

namespace platoon::collectives {
class Communicator;
}

namespace platoon::detail {

// The library's own way to private members.
struct Access;

template <class T, class... Candidates>
concept OneOf = (std::is_same_v<std::remove_cv_t<T>, Candidates> || ...);

template <class Array>
using ElementOf = std::remove_pointer_t<decltype(std::data(std::declval<Array&>()))>;

// Of a forwarding reference: a temporary that may take its elements with it, as a span does not.
template <class Array>
concept TemporaryOwner =
    !std::is_lvalue_reference_v<Array> &&
    !std::ranges::enable_borrowed_range<std::remove_cv_t<Array>> && requires(Array & array) {
  std::size(array);
};

// A Buffer or ConstBuffer for an operation that outlives its call. Exported functions take it, so
// its name and layout stay, for programs that are already built.
template <class View>
struct Lasting : View {
  using View::View;
  Lasting() = default;
  Lasting(const View& view) : View(view) {}
  // Without its second parameter, Clang lets this hide the constructor of Buffer for named arrays.
  template <TemporaryOwner Array>
  Lasting(Array&&, int = 0) = delete;  // async() needs an array that outlives it: give it a name
};

}  // namespace platoon::detail
