#pragma once

// Parses ranges: those within names, such as n[01-16], and those of ranks, such as 0,4-7.

#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "config/words.hpp"

namespace platoon::config {

// Counts the names of a list against a limit, so that a huge range is refused before it is
// expanded.
class Allowance {
 public:
  // `what` follows the limit in a message: "hosts in a job".
  Allowance(std::size_t limit, std::string_view what) : limit_(limit), left_(limit), what_(what) {}

  // Throws Error, blaming `word`, if fewer than `count` are left.
  void require(std::size_t count, const Word& word) const;
  void take(std::size_t count, const Word& word);

 private:
  std::size_t limit_;
  std::size_t left_;
  std::string_view what_;
};

// The names that `pattern` stands for: r[1-2]n[08-10,15] gives r1n08, r1n09 ... r2n15.
// `pattern` is the part of `word` that may hold ranges; errors show the whole word.
std::vector<std::string> expand_ranges(std::string_view pattern, const Word& word,
                                       Allowance& allowance);

// Some of a job's ranks, chosen before its size is known.
class RankSet {
 public:
  // Every rank.
  RankSet() = default;
  // "0", "0,4-7", "all" or "none". Throws Error.
  explicit RankSet(const Word& word);
  static RankSet none() { return RankSet({"none"}); }

  bool contains(int rank) const;
  bool is_all() const { return is_all_; }
  // Whether it lists ranks, none of which a job of `size` workers has.
  bool misses(int size) const;
  std::string describe() const;

  static auto fields(auto& self) { return std::tie(self.is_all_, self.ranges_); }

 private:
  bool is_all_ = true;
  std::vector<std::pair<int, int>> ranges_;  // first and last
};

// Throws Error.
int parse_rank(const Word& word);

}  // namespace platoon::config
