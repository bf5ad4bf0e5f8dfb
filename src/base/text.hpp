#pragma once

// Splitting, joining and parsing strings, and a few phrases that many messages share.

#include <charconv>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace platoon {

// These treat text as bytes: only ASCII counts as white space or has a case.
std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);

// Keeps empty parts, so an empty text gives one empty part.
std::vector<std::string> split(std::string_view text, char separator);
// The lines come trimmed.
std::vector<std::string> nonblank_lines(std::string_view text);
std::string join(const std::vector<std::string>& parts, std::string_view separator);
// What follows the last slash.
std::string base_name(std::string_view path);

// The number that all of `text` spells, if it fits.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number value{};
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, value);
  if (result.ec != std::errc() || result.ptr != end) return std::nullopt;
  return value;
}

// FNV-1a. Unlike std::hash, it is the same in every release and on every processor.
inline std::uint64_t fnv_hash(std::string_view bytes, std::uint64_t hash = 0xcbf29ce484222325) {
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return hash;
}

// "rank 3" or "ranks 0-2, 5".
std::string describe_ranks(std::vector<int> ranks);

// "0.5s", "4m 2s" or "12h 0m".
std::string describe_duration(std::chrono::duration<double> time);

// "640 KiB", "12 MiB" or "3.4 GiB".
std::string describe_size(std::int64_t bytes);

// "a, b and 3 more", with at most `shown` of the names. `unnamed` counts others beside them.
std::string first_few(std::vector<std::string> names, std::size_t shown, std::size_t unnamed = 0);

// "1 host" or "3 hosts".
std::string count_of(std::size_t count, std::string_view noun);

}  // namespace platoon
