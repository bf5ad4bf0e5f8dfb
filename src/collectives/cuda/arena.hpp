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
  struct IpcGroup {
    // Each member's arena as this process sees it, this worker's among them.
    std::vector<std::byte*> arenas;
    // The local ranks of the others.
    std::vector<int> peers;
    std::size_t rounds = 0;
  };

  Arena(EngineContext& context, const CudaDevice& device, Queue& queue, bool wait_on_cpu);
  ~Arena();

  std::size_t slot_bytes() const { return context_.tuning.gpu_slot_bytes; }
  StreamSignals& signals() { return signals_; }

  // `ranks` are global ranks of this host, whose arenas exist. The team lives as long as this does.
  // Returns null, and says why, if this worker cannot map them all.
  IpcGroup* form_group(const std::vector<int>& ranks, std::string& fault);

  // Starts a round, and returns this worker's slot.
  std::byte* open(IpcGroup& group);
  void barrier(IpcGroup& group);
  // A member's slot in the round whose barrier came last.
  const std::byte* inbox(const IpcGroup& group, int member) const {
    return group.arenas[member] + (group.rounds - 1) % 2 * slot_bytes();
  }
  // Tells the team that this worker has read all it will of the operation.
  void end_operation();

 private:
  std::byte* arena_of(int rank, std::string& fault);

  EngineContext& context_;
  const CudaDevice device_;
  StreamSignals signals_;
  std::shared_ptr<std::byte> memory_;
  std::string export_fault_;
  // By global rank.
  std::map<int, std::shared_ptr<std::byte>> imports_;
  std::vector<std::unique_ptr<IpcGroup>> groups_;
  // Whose members may still be reading the slots.
  IpcGroup* last_group_ = nullptr;
  bool in_operation_ = false;
};

}  // namespace platoon::collectives::cuda
