#pragma once

// What all of Platoon's JSON output shares: keys in the order written, and null for empty text.

#include <optional>
#include <string>

#include <nlohmann/json.hpp>

namespace platoon::config {

using Json = nlohmann::ordered_json;

inline Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }
template <class Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}
inline Json unless_negative(std::int64_t number) { return number < 0 ? Json() : Json(number); }

// Ends with a newline. Bytes that are not UTF-8, as a path may hold, become U+FFFD.
inline std::string to_text(const Json& json, int indent = 2) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace platoon::config
