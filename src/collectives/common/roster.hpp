#pragma once

#include <string>
#include <vector>

#include "collectives/common/job.hpp"

namespace platoon::collectives {

// The position of a rank that is among `members`.
int index_of(int rank, const std::vector<int>& members);

// Which global rank runs where.
class Roster {
 public:
  explicit Roster(const Job& job);

  int rank() const { return rank_; }
  int size() const { return static_cast<int>(host_of_.size()); }
  int host_of(int rank) const { return host_of_[rank]; }

  // As Job::participants, but never empty.
  const std::vector<int>& participants() const { return participants_; }
  int local_participants() const { return local_participants_; }
  bool spans_hosts() const { return local_participants_ < std::ssize(participants_); }

  bool is_local(int rank) const { return host_of_[rank] == host_of_[rank_]; }
  // For a rank of this host.
  int local_rank(int rank) const { return rank - first_local_; }
  int local_size() const { return local_size_; }

  // "rank 3 on lisa1".
  std::string describe(int rank) const;
  // "rank 0 on lisa0; ranks 2-3 on lisa1".
  std::string describe(const std::vector<int>& ranks) const;

 private:
  int rank_;
  std::vector<Job::Host> hosts_;
  std::vector<int> host_of_;
  int first_local_ = 0;
  int local_size_ = 0;
  std::vector<int> participants_;
  int local_participants_ = 0;
};

}  // namespace platoon::collectives
