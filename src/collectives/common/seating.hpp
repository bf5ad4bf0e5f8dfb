#pragma once

#include <cstdint>
#include <map>
#include <vector>

namespace platoon::collectives {

// A group's members, divided into cells whose members share memory: hosts, or GPUs. Cells are
// numbered in the order of their first members. A member's seat is its place within its cell, and
// the member in seat 0 is the cell's leader.
struct Seating {
  struct Place {
    int cell = 0;
    int seat = 0;
  };

  // Members with equal keys share a cell.
  explicit Seating(const std::vector<std::uint64_t>& keys) {
    std::map<std::uint64_t, int> numbers;
    for (const std::uint64_t key : keys) {
      const int cell = numbers.try_emplace(key, numbers.size()).first->second;
      members.resize(numbers.size());
      members[cell].push_back(static_cast<int>(places.size()));
      places.push_back({cell, seats(cell) - 1});
    }
  }

  int cells() const { return static_cast<int>(members.size()); }
  int seats(int cell) const { return static_cast<int>(members[cell].size()); }

  // By member.
  std::vector<Place> places;
  // By cell and seat.
  std::vector<std::vector<int>> members;
};

}  // namespace platoon::collectives
