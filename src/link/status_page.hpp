#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/fd.hpp"

namespace platoon::link {

// Memory that an agent shares with its workers for one attempt. The agent writes the news of
// failure, each worker its own progress. Its layout is part of the worker socket's version.
class StatusPage {
 public:
  static std::size_t size_for(int local_size, int world_size);
  StatusPage(int fd, int local_size, int world_size);

  // The first reason stays.
  void abort(std::string_view reason);
  bool aborted() const;
  std::string abort_reason() const;

  // Ranks outside the job are ignored.
  void mark_ended(int rank);
  bool has_ended(int rank) const;

  void set_progress(int local_rank, std::uint64_t operations);
  std::uint64_t progress(int local_rank) const;
  // Counted on entry, so that those who wait in a collective are ahead of those they wait for.
  void enter_collective(int local_rank);
  std::uint64_t collectives(int local_rank) const;
  // The name of the one that it is in, cut to 16 bytes; empty between them. A reader that races
  // the worker can get halves of two names.
  void set_operation(int local_rank, std::string_view name);
  std::string operation(int local_rank) const;

 private:
  struct Header;
  struct Progress;

  Mapping mapping_;
  int world_size_;
  Header* header_;
  Progress* progress_;
  std::uint8_t* ended_;
};

}  // namespace platoon::link
