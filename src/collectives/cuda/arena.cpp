#include "collectives/cuda/arena.hpp"

#include <cstring>
#include <new>

#include <fmt/core.h>

namespace platoon::collectives::cuda {
namespace {

// The driver may put a smaller allocation in one block with the user's memory, and would then
// export the whole block.
constexpr std::size_t kExportUnit = std::size_t{2} << 20;

std::string handle_key(int rank) { return fmt::format("cuda/arena/{}", rank); }

}  // namespace

Arena::Arena(EngineContext& context, const CudaDevice& device, Queue& queue, bool wait_on_cpu)
    : context_(context),
      device_(device),
      signals_(context, device, queue, wait_on_cpu),
      memory_(device.allocate(round_up(2 * slot_bytes(), kExportUnit))) {
  CUipcMemHandle handle{};
  const CUresult result = driver().IpcGetMemHandle(&handle, address_of(memory_.get()));
  if (result != CUDA_SUCCESS) export_fault_ = "cannot export its memory: " + explain(result);
  context_.job->put(handle_key(context_.rank_map.rank()),
                    {handle.reserved, result == CUDA_SUCCESS ? sizeof handle : 0});
}

// Freeing memory that another process has mapped is undefined, and a worker must not wait for its
// peers when it closes. So an arena that a peer still maps is leaked until the process ends.
Arena::~Arena() {
  imports_.clear();
  if (signals_.importers_of(context_.rank_map.local_rank(context_.rank_map.rank())) > 0) {
    new (std::nothrow) std::shared_ptr<std::byte>(std::move(memory_));
  }
}

Arena::IpcGroup* Arena::form_group(const std::vector<int>& ranks, std::string& fault) {
  auto group = std::make_unique<IpcGroup>();
  fault = export_fault_;
  for (const int rank : ranks) {
    if (!fault.empty()) break;
    group->arenas.push_back(arena_of(rank, fault));
    if (rank != context_.rank_map.rank())
      group->peers.push_back(context_.rank_map.local_rank(rank));
  }
  return fault.empty() ? groups_.emplace_back(std::move(group)).get() : nullptr;
}

std::byte* Arena::arena_of(int rank, std::string& fault) {
  // A process cannot open its own handle.
  if (rank == context_.rank_map.rank()) return memory_.get();
  if (const auto found = imports_.find(rank); found != imports_.end()) return found->second.get();

  CUipcMemHandle handle{};
  CUdeviceptr address = 0;
  const std::string bytes = context_.job->get(handle_key(rank), rank);
  bytes.copy(handle.reserved, sizeof handle);
  const CUresult result = bytes.empty() ? CUDA_ERROR_NOT_SUPPORTED
                                        : driver().IpcOpenMemHandle(
                                              &address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
  if (result != CUDA_SUCCESS) {
    fault = fmt::format("cannot map the memory of rank {}: {}", rank, explain(result));
    return nullptr;
  }
  std::atomic<std::uint32_t>& importers = signals_.importers_of(context_.rank_map.local_rank(rank));
  ++importers;
  imports_[rank] = device_.own(pointer_to(address), [&importers](std::byte* mapping) {
    driver().IpcCloseMemHandle(address_of(mapping));
    --importers;
  });
  return pointer_to(address);
}

std::byte* Arena::open(IpcGroup& group) {
  // A new group's barriers do not show that the last group has finished reading, so wait for the
  // signals of that group's `end_operation`.
  if (last_group_ != nullptr && last_group_ != &group) signals_.await(last_group_->peers);
  last_group_ = &group;
  in_operation_ = true;
  return memory_.get() + group.rounds % 2 * slot_bytes();
}

// The signal must be sent before the wait. Streams can share a hardware queue, in which no work
// passes a wait.
void Arena::barrier(IpcGroup& group) {
  signals_.send(group.peers);
  signals_.await(group.peers);
  ++group.rounds;
}

void Arena::end_operation() {
  if (std::exchange(in_operation_, false)) signals_.send(last_group_->peers);
}

}  // namespace platoon::collectives::cuda
