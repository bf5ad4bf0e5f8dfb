#include "config/messages.hpp"

#include <algorithm>
#include <numeric>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/json.hpp"
#include "config/words.hpp"

namespace platoon::config {
namespace {

constexpr std::size_t kMaxShownBytes = 100;

bool is_ascii(char c) { return static_cast<unsigned char>(c) < 0x80; }
bool is_control(char c) { return is_ascii(c) && (c < ' ' || c == '\x7f'); }

std::string escape(std::string_view text, bool (*needs_escape)(char)) {
  std::string escaped;
  for (const char c : text) {
    if (needs_escape(c)) {
      escaped += fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
    } else {
      escaped += c;
    }
  }
  return escaped;
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (c == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string printable(std::string_view text) {
  std::string shown = escape(text, is_control);
  // Terminals also obey U+0080 to U+009F.
  for (std::size_t at = 0; (at = shown.find('\xc2', at)) < shown.size(); ++at) {
    if ((shown[at + 1] & 0xE0) != 0x80) continue;
    shown.replace(at, 2, escape(shown.substr(at, 2), [](char) { return true; }));
  }
  return shown;
}

std::string quote(std::string_view text) {
  return fmt::format(
      "'{}{}'",
      escape(text.substr(0, kMaxShownBytes), [](char c) { return is_control(c) || !is_ascii(c); }),
      text.size() > kMaxShownBytes ? "..." : "");
}

std::string shell_word(const std::string& word) {
  if (is_name(word, "_-+=.,:/@%")) return word;
  return fmt::format("'{}'", join(split(word, '\''), R"('\'')"));
}

std::string align(const std::vector<std::vector<std::string>>& rows) {
  constexpr std::size_t kWidestColumn = 60;  // one long cell must not push every row off screen
  std::vector<std::size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      if (row[i].size() <= kWidestColumn) widths[i] = std::max(widths[i], row[i].size());
    }
  }
  std::string text;
  for (const auto& row : rows) {
    for (std::size_t i = 0; i + 1 < row.size(); ++i) {
      text += fmt::format("{:{}}  ", printable(row[i]), widths[i]);
    }
    text += printable(row.back()) + "\n";
  }
  return text;
}

std::string nearest(std::string_view typed, const std::vector<std::string>& known) {
  const std::string wanted = to_lower(typed.substr(0, kMaxShownBytes));
  std::string best;
  std::size_t best_distance = std::string::npos;
  for (const std::string& name : known) {
    const std::size_t distance = edit_distance(wanted, name);
    const bool plausible =
        distance <= (std::max(wanted.size(), name.size()) + 1) / 3 ||
        std::is_permutation(wanted.begin(), wanted.end(), name.begin(), name.end()) ||
        (wanted.size() >= 3 && name.find(wanted) != std::string::npos);
    if (plausible && distance < best_distance) {
      best = name;
      best_distance = distance;
    }
  }
  return best;
}

std::string_view non_ascii_note(std::string_view text) {
  if (std::all_of(text.begin(), text.end(), is_ascii)) return "";
  return "; it holds a character outside ASCII, such as a curly quote or a long dash: retype it";
}

bool is_utf8(const std::string& text) {
  return non_ascii_note(text).empty() ||
         Json(text).dump(-1, ' ', false, Json::error_handler_t::ignore) ==
             Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace platoon::config
