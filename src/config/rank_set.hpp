#pragma once

#include <string>
#include <utility>
#include <vector>

#include "config/words.hpp"

namespace platoon::config {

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
  // Whether it names ranks, and a job of `size` workers has none of them.
  bool misses(int size) const;
  std::string describe() const;

 private:
  bool is_all_ = true;
  std::vector<std::pair<int, int>> ranges_;  // first and last
};

// Throws Error.
int parse_rank(const Word& word);

}  // namespace platoon::config
