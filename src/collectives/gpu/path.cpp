#include "collectives/gpu/path.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <numeric>

#include <fmt/core.h>
#include <platoon/error.hpp>

#include "base/text.hpp"
#include "collectives/common/scratch.hpp"
#include "collectives/cuda/ipc_algorithms.hpp"
#include "collectives/gpu/location.hpp"
#include "collectives/gpu/two_level.hpp"
#include "collectives/nccl/nccl_algorithms.hpp"

namespace platoon::collectives::gpu {
namespace {

using cuda::BlockAlgorithms;

constexpr int kTrialsOfWaits = 3;

// Divides the group into domains (see DomainLayout), and connects CUDA IPC within each domain and
// NCCL between their leaders. Every decision uses only facts that all members have gathered, so
// they all decide alike. A "fault" is the reason why a step failed, or an empty string.
class PathSelector {
 public:
  PathSelector(EngineContext& context, GpuOperation& operation, GpuResources& resources,
               StreamAborter& aborter)
      : context_(context),
        operation_(operation),
        group_(operation.group()),
        resources_(resources),
        aborter_(aborter),
        queue_(resources.queue),
        ranks_(group_.group_state().members) {}

  GpuPath open() {
    exchange_locations();
    if (group_.size() == 1) return {std::make_unique<BlockAlgorithms>(queue_)};
    const DomainLayout by_gpu(gpus_);
    const DomainLayout by_host(hosts_);
    if (option_ == PathOption::nccl) {
      // With NCCL alone, each member is a domain of its own.
      std::vector<std::uint64_t> apart(group_.size());
      std::iota(apart.begin(), apart.end(), 0);
      return connect(DomainLayout(apart));
    }

    // By default the domains are GPUs. They are hosts if the user asked for IPC, or if a group on
    // one host has no working NCCL.
    const bool is_forced = option_ != PathOption::automatic;
    if (!is_forced && !split_card_.empty()) return through_host(split_card_);
    if (!is_forced && by_gpu.domains() > 1 && by_host.domains() == 1)
      fallback_reason_ = find_nccl_fault();
    const DomainLayout& layout = is_forced || !fallback_reason_.empty() ? by_host : by_gpu;
    const std::string fault = layout.domains() < group_.size() ? open_domain(layout) : "";
    if (fault.empty()) return connect(layout);
    if (is_forced) {
      throw Error(fmt::format("CUDA IPC does not work: {}. Try --gpu-path auto", fault));
    }
    return through_host(fmt::format(
        "CUDA IPC does not work: {}; and {}", fault,
        fallback_reason_.empty() ? "NCCL refuses workers that share a GPU" : fallback_reason_));
  }

 private:
  void exchange_locations() {
    const GpuLocation here = location_of(context_, resources_.device);
    option_ = here.option;
    const std::vector<GpuLocation> locations = operation_.all_gather(here);
    std::map<std::uint64_t, int> first_on_card;
    for (int member = 0; member < group_.size(); ++member) {
      const GpuLocation& location = locations[member];
      hosts_.push_back(location.host);
      gpus_.push_back(location.gpu);
      const int first = first_on_card.try_emplace(location.card, member).first->second;
      if (locations[first].gpu != location.gpu && split_card_.empty()) {
        split_card_ = fmt::format(
            "{} have MIG instances of one card, which neither NCCL nor CUDA IPC connects",
            context_.rank_map.describe(ranks_of({first, member})));
      }
      if (location.option == locations[0].option) continue;
      throw Error(fmt::format(
          "ranks disagree on PLATOON_GPU_PATH: {} has {} and {} has {}. Set it with --gpu-path",
          describe(0), name_of(locations[0].option), describe(member), name_of(location.option)));
    }
  }

  GpuPath through_host(const std::string& reason) {
    fallback_reason_ = reason;
    announce("host memory");
    return {};
  }

  // Gathers every member's fault, and returns the first that is not empty, after its member's name.
  std::string share_fault(const std::string& fault) {
    // A peer's failure also takes its memory away. In that case, report the failure and not the
    // fault.
    context_.waiter.check_health();
    std::array<char, 400> mine{};
    fault.copy(mine.data(), mine.size() - 1);
    const auto faults = operation_.all_gather(mine);
    for (int member = 0; member < group_.size(); ++member) {
      if (faults[member][0] != '\0') return describe(member) + " " + faults[member].data();
    }
    return {};
  }

  std::string find_nccl_fault() {
    int version = 0;
    std::string fault;
    try {
      version = nccl::library().version;
    } catch (const std::runtime_error& error) {
      fault = error.what();
    }
    const int first_version = operation_.all_gather(version).front();
    if (fault.empty() && version != first_version) {
      fault = fmt::format("has NCCL {} ({}), but {} has {}; install the same on every host",
                          nccl::version_text(version), nccl::library().path, describe(0),
                          nccl::version_text(first_version));
    }
    return share_fault(fault);
  }

  // Connects CUDA IPC within this member's domain, and returns the group's fault.
  std::string open_domain(const DomainLayout& layout) {
    const DomainLayout::Coordinates here = layout.coordinates[group_.rank()];
    const std::vector<int> ranks = ranks_of(layout.members[here.domain]);
    std::string fault;
    cuda::Arena::IpcGroup* ipc_group = nullptr;
    if (ranks.size() > cuda::IpcAlgorithms::kMostMembers) {
      fault = fmt::format("would share memory with {} workers, and the most is {}", ranks.size(),
                          cuda::IpcAlgorithms::kMostMembers);
    } else if (ranks.size() > 1) {
      auto& arena = resources_.arena;
      if (!arena) {
        aborter_.add_signals(
            arena.emplace(context_, resources_.device, queue_, option_ == PathOption::ipc_cpu)
                .signals());
      }
      ipc_group = arena->form_group(ranks, fault);
      if (ipc_group != nullptr) {
        within_domain_ = std::make_unique<cuda::IpcAlgorithms>(queue_, *arena, *ipc_group,
                                                               here.index, context_.tuning);
      }
    }
    fault = share_fault(fault);
    if (!fault.empty()) return fault;
    if (option_ != PathOption::ipc_cpu) choose_waits(ipc_group);
    return share_fault(within_domain_ ? self_test(*within_domain_, ranks) : "");
  }

  // Decides whether streams or the CPU wait for peers. `ipc_group` is null for a member that is
  // alone in its domain.
  void choose_waits(const cuda::Arena::IpcGroup* ipc_group) {
    cuda::StreamSignals* signals =
        ipc_group != nullptr && resources_.arena ? &resources_.arena->signals() : nullptr;
    std::byte* work_area = resources_.work_area(WorkArea::two_level).data();
    std::string fault;
    // Try several times, so that one busy moment of the host does not decide for the whole job.
    for (int trial = 0; trial < kTrialsOfWaits; ++trial) {
      fault = share_fault(
          signals != nullptr ? signals->try_stream_waits(ipc_group->peers, work_area) : "");
      if (fault.empty()) break;
    }
    if (signals != nullptr && !fault.empty()) signals->wait_on_cpu(fault);
  }

  // Connects NCCL between the domains' leaders, and assembles the path. If this member shares its
  // domain, `within_domain_` is open already.
  GpuPath connect(const DomainLayout& layout) {
    GpuPath path;
    std::unique_ptr<BlockAlgorithms> leaders;
    if (layout.domains() > 1) {
      std::string fault = find_nccl_fault();
      if (fault.empty()) fault = share_fault(join_nccl(layout, path.communicator, leaders));
      if (!fault.empty()) throw Error(with_fallback_reason(fault));
    }
    announce(ways_of(layout));
    if (layout.domains() == 1) {
      path.algorithms = std::move(within_domain_);
    } else if (layout.domains() == group_.size()) {
      path.algorithms = std::move(leaders);
    } else {
      if (!within_domain_) within_domain_ = std::make_unique<BlockAlgorithms>(queue_);
      path.algorithms =
          std::make_unique<TwoLevel>(queue_, layout, group_.rank(), std::move(within_domain_),
                                     std::move(leaders), resources_.work_area(WorkArea::two_level));
    }
    return path;
  }

  // Connects the domains' leaders. On a leader it sets `communicator` and `algorithms`.
  std::string join_nccl(const DomainLayout& layout, nccl::Comm*& communicator,
                        std::unique_ptr<BlockAlgorithms>& algorithms) {
    const DomainLayout::Coordinates here = layout.coordinates[group_.rank()];
    const nccl::UniqueId id =
        operation_.all_gather(group_.rank() == 0 ? nccl::Comm::make_unique_id() : nccl::UniqueId{})
            .front();
    if (here.index != 0) return {};
    std::vector<int> leaders;
    for (const std::vector<int>& domain : layout.members) leaders.push_back(ranks_[domain[0]]);
    communicator = &aborter_.make_communicator(resources_.device, queue_.wait());
    try {
      communicator->connect(resources_.device, id, here.domain, layout.domains());
      algorithms = std::make_unique<nccl::NcclAlgorithms>(queue_, *communicator, here.domain,
                                                          layout.domains(),
                                                          resources_.work_area(WorkArea::nccl));
      return self_test(*algorithms, leaders, communicator);
    } catch (const Error&) {
      throw;
    } catch (const std::runtime_error& error) {
      // The other members may be blocked inside NCCL, so this fault is thrown instead of gathered.
      const bool shares = DomainLayout(gpus_).domains() < layout.domains() || !split_card_.empty();
      throw std::runtime_error(with_fallback_reason(fmt::format(
          "cannot connect NCCL{}. {}",
          shares ? ", which refuses workers that share a GPU or its card" : "", error.what())));
    }
  }

  // All-gathers a token from each rank, and returns a fault if one is wrong. On some machines,
  // mapping memory or connecting NCCL succeeds and transfers then deliver nothing.
  std::string self_test(BlockAlgorithms& algorithms, const std::vector<int>& ranks,
                        nccl::Comm* communicator = nullptr) {
    using Token = std::uint64_t;
    const auto token_of = [this](int rank) {
      return mix(mix(0, group_.group_state().group), rank);
    };
    const auto copy_when_idle = [&](void* to, const void* from, std::size_t bytes) {
      const auto is_idle = [&] {
        return (communicator == nullptr || communicator->is_healthy()) && queue_.is_idle();
      };
      queue_.wait_until(is_idle);
      cuda::check(cuda::driver().MemcpyAsync(cuda::address_of(to), cuda::address_of(from), bytes,
                                             queue_.stream()),
                  "copy between GPU and host");
      queue_.wait_until(is_idle);
    };
    std::vector<Token> tokens(ranks.size());
    std::vector<Block> blocks(ranks.size());
    for (std::size_t i = 0; i < ranks.size(); ++i) blocks[i] = {i * sizeof(Token), sizeof(Token)};
    const int self = index_of(context_.rank_map.rank(), ranks);
    tokens[self] = token_of(ranks[self]);

    std::byte* work_area = resources_.work_area(WorkArea::two_level).data();
    copy_when_idle(work_area, tokens.data(), tokens.size() * sizeof(Token));
    algorithms.all_gather(work_area + blocks[self].offset, work_area, blocks);
    if (resources_.arena) resources_.arena->end_operation();
    copy_when_idle(tokens.data(), work_area, tokens.size() * sizeof(Token));
    for (std::size_t i = 0; i < ranks.size(); ++i) {
      if (tokens[i] == token_of(ranks[i])) continue;
      return fmt::format(
          "read wrong data from rank {} in a test; the usual cause is PCIe ACS or an IOMMU",
          ranks[i]);
    }
    return {};
  }

  // Describes the path for the log, such as "CUDA IPC, then NCCL 2.28.9 (PATH)".
  std::string ways_of(const DomainLayout& layout) {
    std::vector<std::string> ways;
    if (layout.domains() < group_.size()) {
      const bool on_cpu = resources_.arena && resources_.arena->signals().waits_on_cpu();
      if (on_cpu && fallback_reason_.empty())
        fallback_reason_ = resources_.arena->signals().fallback_reason();
      ways.emplace_back(on_cpu ? "CUDA IPC, waiting on the CPU" : "CUDA IPC");
    }
    if (layout.domains() > 1) {
      ways.push_back(fmt::format("NCCL {} ({})", nccl::version_text(nccl::library().version),
                                 nccl::library().path));
    }
    return join(ways, ", then ");
  }

  void announce(const std::string& way) const {
    if (group_.rank() != 0) return;
    write_all(STDERR_FILENO,
              with_fallback_reason(fmt::format("platoon: GPU collectives of {} use {}",
                                               describe_ranks(ranks_), way)) +
                  "\n");
  }

  std::string with_fallback_reason(const std::string& text) const {
    return fallback_reason_.empty() ? text : fmt::format("{} (because {})", text, fallback_reason_);
  }

  std::vector<int> ranks_of(std::vector<int> members) const {
    for (int& member : members) member = ranks_[member];
    return members;
  }

  std::string describe(int member) const { return context_.rank_map.describe(ranks_[member]); }

  EngineContext& context_;
  GpuOperation& operation_;
  const Executor& group_;
  GpuResources& resources_;
  StreamAborter& aborter_;
  cuda::Queue& queue_;
  const std::vector<int>& ranks_;
  PathOption option_ = PathOption::automatic;
  // The host key and the GPU key of each member's GpuLocation.
  std::vector<std::uint64_t> hosts_;
  std::vector<std::uint64_t> gpus_;
  // If two members have different MIG instances of one card, a text that names them.
  std::string split_card_;
  std::unique_ptr<BlockAlgorithms> within_domain_;
  // Why the usual path was not taken.
  std::string fallback_reason_;
};

}  // namespace

GpuPath open_path(EngineContext& context, GpuOperation& operation, GpuResources& resources,
                  StreamAborter& aborter) {
  return PathSelector(context, operation, resources, aborter).open();
}

void run_in_host_memory(GpuOperation& operation, const Call& call, cuda::Queue& queue) {
  queue.wait_until([&] { return queue.is_idle(); });
  const auto copy = [&](const Buffer& to, const ConstBuffer& from) {
    cuda::CudaDevice::copy_and_wait(to.data(), from.data(), from.bytes(), queue.stream());
  };
  std::deque<Scratch> memory;
  const auto mirror = [&](const ConstBuffer& buffer, bool is_read) {
    const Buffer mirrored(memory.emplace_back(buffer.bytes()).data(), buffer.count(),
                          buffer.type());
    if (is_read) copy(mirrored, buffer);
    return mirrored;
  };
  Call on_host = call;
  const auto mirror_pair = [&](ConstBuffer& in, Buffer& out) {
    // An operation with a root leaves some outputs unchanged, so its outputs are copied in too.
    out = mirror(out, has_root(call.kind));
    in = call.kind == CallKind::broadcast ? out : mirror(in, true);
  };
  mirror_pair(on_host.in, on_host.out);
  for (std::size_t i = 0; i < call.inputs.size(); ++i)
    mirror_pair(on_host.inputs[i], on_host.outputs[i]);

  operation.take_step([&](Executor& group) { group.run(on_host, operation.signature()); });
  copy(call.out, on_host.out);
  for (std::size_t i = 0; i < call.outputs.size(); ++i) copy(call.outputs[i], on_host.outputs[i]);
}

}  // namespace platoon::collectives::gpu
