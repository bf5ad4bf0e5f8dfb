#include "config/rank_set.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.hpp"

namespace platoon::config {

RankSet::RankSet(const Word& word) : is_all_(to_lower(word.text) == "all") {
  if (is_all_ || to_lower(word.text) == "none") return;
  for (const Word& entry : split_list(word)) {
    const std::vector<std::string> ends = split(entry.text, '-');
    const int first = parse_number<int>(ends.front()).value_or(-1);
    const int last = parse_number<int>(ends.back()).value_or(-1);
    if (ends.size() > 2 || first < 0 || last < first) {
      ranges_.clear();
      break;
    }
    ranges_.emplace_back(first, last);
  }
  if (ranges_.empty()) reject(word, "is not a choice of ranks; write it as 0, 0,4-7, all or none");
}

bool RankSet::contains(int rank) const {
  return is_all_ || std::ranges::any_of(ranges_, [rank](const auto& range) {
           return range.first <= rank && rank <= range.second;
         });
}

bool RankSet::misses(int size) const {
  return !ranges_.empty() && std::ranges::min(ranges_).first >= size;
}

std::string RankSet::describe() const {
  if (ranges_.empty()) return is_all_ ? "all" : "none";
  std::vector<std::string> parts;
  parts.reserve(ranges_.size());
  for (const auto& [first, last] : ranges_) {
    parts.push_back(first == last ? std::to_string(first) : fmt::format("{}-{}", first, last));
  }
  return join(parts, ",");
}

int parse_rank(const Word& word) {
  const int rank = parse_number<int>(word.text).value_or(-1);
  if (rank < 0) reject(word, "is not a rank; give one whole number, such as 0");
  return rank;
}

}  // namespace platoon::config
