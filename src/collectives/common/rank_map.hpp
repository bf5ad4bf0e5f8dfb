#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "collectives/common/job_handle.hpp"

namespace platoon::collectives {

// The position of a rank that is among `members`.
int index_of(int rank, const std::vector<int>& members);

// Which global rank runs where.
class RankMap {
 public:
  explicit RankMap(const JobHandle& job);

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
  std::vector<JobHandle::HostWorkers> hosts_;
  std::vector<int> host_of_;
  int first_local_ = 0;
  int local_size_ = 0;
  std::vector<int> participants_;
  int local_participants_ = 0;
};

// A group's members, divided into cells whose members share memory: hosts, or GPUs. Cells are
// numbered in the order of their first members. A member's seat is its place within its cell, and
// the member in seat 0 is the cell's leader.
struct DomainLayout {
  struct Coordinates {
    int domain = 0;
    int index = 0;
  };

  // Members with equal keys share a cell.
  explicit DomainLayout(const std::vector<std::uint64_t>& keys) {
    std::map<std::uint64_t, int> numbers;
    for (const std::uint64_t key : keys) {
      const int domain = numbers.try_emplace(key, numbers.size()).first->second;
      members.resize(numbers.size());
      members[domain].push_back(static_cast<int>(coordinates.size()));
      coordinates.push_back({domain, domain_size(domain) - 1});
    }
  }

  int domains() const { return static_cast<int>(members.size()); }
  int domain_size(int domain) const { return static_cast<int>(members[domain].size()); }

  // By member.
  std::vector<Coordinates> coordinates;
  // By cell and seat.
  std::vector<std::vector<int>> members;
};

}  // namespace platoon::collectives
