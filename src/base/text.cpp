#include "base/text.hpp"

#include <algorithm>
#include <cstdio>

namespace platoon {

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n\f\v";
  const std::size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  while (true) {
    const std::size_t end = text.find(separator);
    parts.emplace_back(text.substr(0, end));
    if (end == std::string_view::npos) return parts;
    text.remove_prefix(end + 1);
  }
}

std::vector<std::string> nonblank_lines(std::string_view text) {
  std::vector<std::string> lines;
  for (const std::string& line : split(text, '\n')) {
    if (!trim(line).empty()) lines.emplace_back(trim(line));
  }
  return lines;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (i > 0) text += separator;
    text += parts[i];
  }
  return text;
}

std::string describe_ranks(std::vector<int> ranks) {
  std::sort(ranks.begin(), ranks.end());
  std::vector<std::string> runs;
  for (std::size_t first = 0; first < ranks.size();) {
    std::size_t last = first;
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    runs.push_back(std::to_string(ranks[first]));
    if (last > first) runs.back() += "-" + std::to_string(ranks[last]);
    first = last + 1;
  }
  return (ranks.size() == 1 ? "rank " : "ranks ") + join(runs, ", ");
}

std::string describe_duration(std::chrono::duration<double> time) {
  const double seconds = std::max(0.0, time.count());
  const auto s = static_cast<long long>(seconds);
  const auto both = [](long long large, const char* units, long long small) {
    return std::to_string(large) + units[0] + " " + std::to_string(small) + units[1];
  };
  if (s >= 86400) return both(s / 86400, "dh", s / 3600 % 24);
  if (s >= 3600) return both(s / 3600, "hm", s / 60 % 60);
  if (s >= 60) return both(s / 60, "ms", s % 60);
  char text[32];
  std::snprintf(text, sizeof text, "%gs", seconds);
  return text;
}

std::string describe_size(std::int64_t bytes) {
  if (bytes >> 20 == 0) return std::to_string((bytes + 1023) >> 10) + " KiB";
  if (bytes >> 30 == 0) return std::to_string(bytes >> 20) + " MiB";
  const std::int64_t tenths = (bytes >> 20) * 10 >> 10;
  const bool is_round = tenths % 10 == 0 || tenths >= 100;
  return std::to_string(tenths / 10) + (is_round ? "" : "." + std::to_string(tenths % 10)) + " GiB";
}

std::string first_few(std::vector<std::string> names, std::size_t shown, std::size_t unnamed) {
  const std::size_t all = names.size() + unnamed;
  names.resize(std::min(names.size(), shown));
  const std::size_t more = all - names.size();
  return join(names, ", ") + (more == 0 ? "" : " and " + std::to_string(more) + " more");
}

std::string base_name(std::string_view path) {
  return std::string(path.substr(path.rfind('/') + 1));
}

std::string count_of(std::size_t count, std::string_view noun) {
  return std::to_string(count) + " " + std::string(noun) + (count == 1 ? "" : "s");
}

}  // namespace platoon
