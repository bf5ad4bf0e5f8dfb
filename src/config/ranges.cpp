#include "config/ranges.hpp"

#include <algorithm>
#include <cstdint>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/limits.hpp"
#include "config/messages.hpp"

namespace platoon::config {
namespace {

struct NumberRange {
  std::size_t first;
  std::size_t last;
  std::size_t width;  // that of the first number as written, so that 08-10 keeps its zeros
};

NumberRange parse_number_range(std::string_view text, const Word& word) {
  const std::size_t dash = text.find('-');
  const std::string_view low = trim(text.substr(0, dash));
  const std::string_view high = dash == std::string_view::npos ? low : trim(text.substr(dash + 1));
  const auto first = parse_number<std::uint32_t>(low);
  const auto last = parse_number<std::uint32_t>(high);
  if (!first || !last || low.size() > kMaxNameBytes) {
    reject(word, fmt::format("has a malformed range; write one like [0-3] or [01-16,20]{}",
                             non_ascii_note(text)));
  }
  if (*first > *last) reject(word, "has a range that runs backwards; put the lower number first");
  return {*first, *last, low.size()};
}

// Each of `names` followed by each number of `range`, the text between a pair of brackets.
std::vector<std::string> append_numbers(const std::vector<std::string>& names,
                                        std::string_view range, const Word& word,
                                        const Allowance& allowance) {
  std::vector<NumberRange> spans;
  std::size_t count = 0;
  for (const std::string& text : split(range, ',')) {
    const NumberRange& span = spans.emplace_back(parse_number_range(text, word));
    count += (span.last - span.first + 1) * names.size();
    allowance.require(count, word);
  }
  std::vector<std::string> longer;
  longer.reserve(count);
  for (const std::string& name : names) {
    for (const NumberRange& span : spans) {
      for (std::size_t number = span.first; number <= span.last; ++number) {
        longer.push_back(fmt::format("{}{:0{}}", name, number, span.width));
      }
    }
  }
  return longer;
}

}  // namespace

void Allowance::require(std::size_t count, const Word& word) const {
  if (count > left_) reject(word, fmt::format("goes past the limit of {} {}", limit_, what_));
}

void Allowance::take(std::size_t count, const Word& word) {
  require(count, word);
  left_ -= count;
}

std::vector<std::string> expand_ranges(std::string_view pattern, const Word& word,
                                       Allowance& allowance) {
  std::vector<std::string> names{""};
  while (true) {
    const std::size_t open = pattern.find('[');
    const std::string_view literal = pattern.substr(0, open);
    for (std::string& name : names) {
      if (name.size() + literal.size() > kMaxNameBytes) {
        reject(word, fmt::format("is longer than {} bytes, the limit for a name", kMaxNameBytes));
      }
      name += literal;
    }
    if (open == std::string_view::npos) break;
    const std::size_t close = pattern.find(']', open);
    if (close == std::string_view::npos) reject(word, "has a [ that is never closed; add the ]");
    names = append_numbers(names, pattern.substr(open + 1, close - open - 1), word, allowance);
    pattern.remove_prefix(close + 1);
  }
  allowance.take(names.size(), word);
  return names;
}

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
