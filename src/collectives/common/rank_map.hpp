#pragma once

// Where ranks run: RankMap gives the host of each rank of the job, and DomainLayout divides one
// group's members by host or by GPU.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "collectives/common/job_handle.hpp"

namespace platoon::collectives {

// Returns the position of `rank` in `members`, which must contain it.
int index_of(int rank, const std::vector<int>& members);

// Maps the job's global ranks to hosts. "Local" means on this worker's host.
class RankMap {
 public:
  explicit RankMap(const JobHandle& job);

  int rank() const { return rank_; }
  int size() const { return static_cast<int>(host_of_.size()); }
  int host_of(int rank) const { return host_of_[rank]; }

  // The same as JobHandle::participants, but with all ranks listed where that is empty.
  const std::vector<int>& participants() const { return participants_; }
  int local_participants() const { return local_participants_; }
  bool spans_hosts() const { return local_participants_ < std::ssize(participants_); }

  bool is_local(int rank) const { return host_of_[rank] == host_of_[rank_]; }
  // `rank` must be on this host.
  int local_rank(int rank) const { return rank - first_local_; }
  int local_size() const { return local_size_; }

  // Returns a text such as "rank 3 on lisa1".
  std::string describe(int rank) const;
  // Returns a text such as "rank 0 on lisa0; ranks 2-3 on lisa1".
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

// Divides a group's members into domains. A domain is a set of members that can share memory: those
// of one host, or of one GPU. Domains are numbered in the order of their first members. A member's
// index is its position within its domain, and the member at index 0 is the domain's leader.
struct DomainLayout {
  struct Coordinates {
    int domain = 0;
    int index = 0;
  };

  // `keys` has one entry per member. Members with equal keys share a domain.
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

  // The coordinates of each member.
  std::vector<Coordinates> coordinates;
  // members[domain][index] is the member at those coordinates.
  std::vector<std::vector<int>> members;
};

}  // namespace platoon::collectives
