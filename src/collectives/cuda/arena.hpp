#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <vector>

#include "collectives/cuda/signals.hpp"
#include "collectives/waiting/context.hpp"

namespace platoon::collectives::cuda {

// The GPU memory through which a host's workers exchange data: two slots that this worker alone
// writes and the others read. It is exported once and serves all the worker's groups, so the user's
// memory may come from any allocator.
//
// A team works in rounds, which alternate between the slots: each member fills its slot, all pass a
// barrier, and each reads the others'. Whoever is past the barrier of one round knows that all have
// read the round before, and may overwrite it.
class Arena {
 public:
  // The members of one group that exchange data directly.
  struct Team {
    // Each member's arena as this process sees it, this worker's among them.
    std::vector<std::byte*> arenas;
    // The local ranks of the others.
    std::vector<int> peers;
    std::size_t rounds = 0;
  };

  Arena(Context& context, const Device& device, Queue& queue, bool wait_on_cpu);
  ~Arena();

  std::size_t slot_bytes() const { return context_.tuning.gpu_slot_bytes; }
  Signals& signals() { return signals_; }

  // `ranks` are global ranks of this host, whose arenas exist. The team lives as long as this does.
  // Returns null, and says why, if this worker cannot map them all.
  Team* form_team(const std::vector<int>& ranks, std::string& fault);

  // Starts a round, and returns this worker's slot.
  std::byte* open(Team& team);
  void barrier(Team& team);
  // A member's slot in the round whose barrier came last.
  const std::byte* inbox(const Team& team, int member) const {
    return team.arenas[member] + (team.rounds - 1) % 2 * slot_bytes();
  }
  // Tells the team that this worker has read all it will of the operation.
  void end_operation();

 private:
  std::byte* arena_of(int rank, std::string& fault);

  Context& context_;
  const Device device_;
  Signals signals_;
  std::shared_ptr<std::byte> memory_;
  std::string export_fault_;
  // By global rank.
  std::map<int, std::shared_ptr<std::byte>> imports_;
  std::vector<std::unique_ptr<Team>> teams_;
  // Whose members may still be reading the slots.
  Team* last_team_ = nullptr;
  bool in_operation_ = false;
};

}  // namespace platoon::collectives::cuda
