#pragma once

// The GPU memory through which the workers of a host exchange data with CUDA IPC.

#include <cstddef>
#include <map>
#include <memory>
#include <vector>

#include "collectives/cuda/signals.hpp"
#include "collectives/waiting/context.hpp"

namespace platoon::collectives::cuda {

// A worker's arena has two slots, which it alone writes and the others read. The arena is exported
// once and serves all the worker's groups. The user's memory is never exported, so it may come from
// any allocator.
//
// A group works in rounds, which alternate between the slots: each member fills its slot, all pass
// a barrier, and each reads the others' slots. A member that is past the barrier of one round knows
// that all have finished reading the round before, so it may overwrite that round's slot.
class Arena {
 public:
  // The members of one group that read each other's arenas.
  struct IpcGroup {
    // The address of each member's arena in this process, including this worker's own.
    std::vector<std::byte*> arenas;
    // The local ranks of the other members.
    std::vector<int> peers;
    std::size_t rounds = 0;
  };

  Arena(EngineContext& context, const CudaDevice& device, Queue& queue, bool wait_on_cpu);
  ~Arena();

  std::size_t slot_bytes() const { return context_.tuning.gpu_slot_bytes; }
  StreamSignals& signals() { return signals_; }

  // Maps the arenas of `ranks`, which are global ranks of this host and must have made theirs. The
  // result lives as long as this arena. If an arena cannot be mapped, this returns null and puts
  // the reason in `fault`.
  IpcGroup* form_group(const std::vector<int>& ranks, std::string& fault);

  // Starts a round, and returns this worker's slot.
  std::byte* open(IpcGroup& group);
  // Ends the writing of a round: later work in the queue waits until all members have come this
  // far.
  void barrier(IpcGroup& group);
  // Returns a member's slot in the round of the last barrier.
  const std::byte* inbox(const IpcGroup& group, int member) const {
    return group.arenas[member] + (group.rounds - 1) % 2 * slot_bytes();
  }
  // Tells the last group's members that this worker has finished reading their slots.
  void end_operation();

 private:
  std::byte* arena_of(int rank, std::string& fault);

  EngineContext& context_;
  const CudaDevice device_;
  StreamSignals signals_;
  std::shared_ptr<std::byte> memory_;
  std::string export_fault_;
  // The peers' arenas that this process has mapped, by global rank.
  std::map<int, std::shared_ptr<std::byte>> imports_;
  std::vector<std::unique_ptr<IpcGroup>> groups_;
  // The group that used the slots last. Its members may still be reading them.
  IpcGroup* last_group_ = nullptr;
  bool in_operation_ = false;
};

}  // namespace platoon::collectives::cuda
