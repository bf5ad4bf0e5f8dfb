#pragma once

// The encoding of all of Platoon's messages. Numbers are little-endian at their own width.
// Strings, lists and maps follow a 32-bit count, a variant follows its 8-bit index, and an optional
// value follows a bool. A struct is the members that its `fields` function ties, in that order. The
// type being decoded fixes the depth, so input can cause neither recursion nor an allocation much
// larger than itself.

#include <bit>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace platoon::wire {

class Malformed : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class Writer {
 public:
  template <class T>
  void write(const T& value) {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      for (std::size_t i = 0; i < sizeof(T); ++i) {
        bytes_.push_back(static_cast<char>(static_cast<std::uint64_t>(value) >> (8 * i)));
      }
    } else if constexpr (!std::is_empty_v<T>) {
      std::apply([this](const auto&... field) { (this->write(field), ...); }, T::fields(value));
    }
  }
  void write(const std::string& text) {
    write(static_cast<std::uint32_t>(text.size()));
    bytes_ += text;
  }
  void write(std::chrono::duration<double> time) { write(std::bit_cast<std::uint64_t>(time)); }
  template <class First, class Second>
  void write(const std::pair<First, Second>& pair) {
    write(pair.first);
    write(pair.second);
  }
  template <class T>
  void write(const std::vector<T>& list) {
    write(static_cast<std::uint32_t>(list.size()));
    for (const T& item : list) write(item);
  }
  template <class Key, class Value>
  void write(const std::map<Key, Value>& map) {
    write(static_cast<std::uint32_t>(map.size()));
    for (const auto& entry : map) write(entry);
  }
  template <class T>
  void write(const std::optional<T>& value) {
    write(value.has_value());
    if (value) write(*value);
  }
  template <class... T>
  void write(const std::variant<T...>& variant) {
    write(static_cast<std::uint8_t>(variant.index()));
    std::visit([this](const auto& value) { this->write(value); }, variant);
  }

  std::string take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  template <class T>
  void read(T& value) {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      const std::string_view bytes = take(sizeof(T));
      std::uint64_t bits = 0;
      for (std::size_t i = 0; i < sizeof(T); ++i) {
        bits |= std::uint64_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
      }
      value = static_cast<T>(bits);
    } else if constexpr (!std::is_empty_v<T>) {
      std::apply([this](auto&... field) { (this->read(field), ...); }, T::fields(value));
    }
  }
  void read(std::string& text) { text = take(next<std::uint32_t>()); }
  void read(std::chrono::duration<double>& time) {
    time = std::bit_cast<std::chrono::duration<double>>(next<std::uint64_t>());
  }
  template <class First, class Second>
  void read(std::pair<First, Second>& pair) {
    read(pair.first);
    read(pair.second);
  }
  template <class T>
  void read(std::vector<T>& list) {
    static_assert(!std::is_empty_v<T>, "each item must use up input");
    for (auto count = next<std::uint32_t>(); count > 0; --count) list.push_back(next<T>());
  }
  template <class Key, class Value>
  void read(std::map<Key, Value>& map) {
    for (auto count = next<std::uint32_t>(); count > 0; --count) {
      Key key = next<Key>();
      map[std::move(key)] = next<Value>();
    }
  }
  template <class T>
  void read(std::optional<T>& value) {
    if (next<bool>()) value = next<T>();
  }
  template <class... T>
  void read(std::variant<T...>& variant) {
    const std::size_t wanted = next<std::uint8_t>();
    if (wanted >= sizeof...(T)) throw Malformed("a message is of an unknown kind");
    std::size_t index = 0;
    ((index++ == wanted ? read(variant.template emplace<T>()) : void()), ...);
  }

  template <class T>
  T next() {
    T value{};
    read(value);
    return value;
  }

  bool at_end() const { return rest_.empty(); }

 private:
  std::string_view take(std::size_t count) {
    if (count > rest_.size()) throw Malformed("a message is cut short");
    const std::string_view bytes = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return bytes;
  }

  std::string_view rest_;
};

struct AnyMember {
  template <class T>
  operator T() const;  // NOLINT(google-explicit-constructor): it stands for a value of any type
};

// Whether the aggregate `T` has no member that its `fields` leaves out.
template <class T>
constexpr bool kTiesAllMembers = []<std::size_t... I>(std::index_sequence<I...>) {
  return !requires { T{(void(I), AnyMember{})..., AnyMember{}}; };
}
(std::make_index_sequence<std::tuple_size_v<decltype(T::fields(std::declval<T&>()))>>());

template <class T>
std::string encode(const T& value) {
  Writer writer;
  writer.write(value);
  return writer.take();
}

// Throws Malformed.
template <class T>
T decode(std::string_view bytes) {
  Reader reader(bytes);
  T value = reader.next<T>();
  if (!reader.at_end()) throw Malformed("a message is longer than its kind allows");
  return value;
}

}  // namespace platoon::wire
