#pragma once

// Memory that an agent shares with its workers for one attempt. The agent writes the abort flag and
// the ranks that have ended, and each worker its own progress. A change to the layout raises
// worker_socket::kVersion.

#include <cstdint>
#include <string>
#include <string_view>

#include "base/fd.hpp"

namespace platoon::link {

class StatusPage {
 public:
  static std::size_t size_for(int local_size, int world_size);
  StatusPage(int fd, int local_size, int world_size);

  // Only the first call's reason is kept.
  void abort(std::string_view reason);
  bool aborted() const;
  std::string abort_reason() const;

  // Ranks outside the job are ignored.
  void mark_ended(int rank);
  bool has_ended(int rank) const;

  void set_progress(int local_rank, std::uint64_t operations);
  std::uint64_t progress(int local_rank) const;
  // Collectives are counted on entry, so a rank that waits in one is ahead of the ranks it waits
  // for.
  void enter_collective(int local_rank);
  std::uint64_t collectives(int local_rank) const;
  // The name of the collective that the worker is in, cut to 16 bytes; empty between collectives. A
  // reader that races the worker can get halves of two names.
  void set_operation(int local_rank, std::string_view name);
  std::string operation(int local_rank) const;

 private:
  struct Header;
  struct RankCounters;

  Mapping mapping_;
  int world_size_;
  Header* header_;
  RankCounters* progress_;
  std::uint8_t* ended_;
};

}  // namespace platoon::link
