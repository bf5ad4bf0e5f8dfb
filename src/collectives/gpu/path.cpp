#include "collectives/gpu/path.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include <fmt/core.h>
#include <platoon/error.hpp>

#include "base/text.hpp"
#include "collectives/cuda/ipc_algorithms.hpp"
#include "collectives/gpu/place.hpp"
#include "collectives/gpu/two_level.hpp"
#include "collectives/nccl/nccl_algorithms.hpp"

namespace platoon::collectives::gpu {
namespace {

using cuda::BlockAlgorithms;
using Room = Equipment::Room;

constexpr int kTrialsOfWaits = 3;

// Every decision rests on what all members have been told, so they all take the same.
class PathFinder {
 public:
  PathFinder(Context& context, Operation& operation, Equipment& equipment, Rescue& rescue)
      : context_(context),
        operation_(operation),
        group_(operation.group()),
        equipment_(equipment),
        rescue_(rescue),
        queue_(equipment.queue),
        ranks_(group_.attendance().members) {}

  Path open() {
    meet();
    if (group_.size() == 1) return {std::make_unique<BlockAlgorithms>(queue_)};
    const Seating by_gpu(gpus_);
    const Seating by_host(hosts_);
    if (wish_ == Wish::nccl) {
      std::vector<std::uint64_t> apart(group_.size());
      std::iota(apart.begin(), apart.end(), 0);
      return connect(Seating(apart));
    }

    const bool is_forced = wish_ != Wish::automatic;
    if (!is_forced && !split_card_.empty()) return through_host(split_card_);
    if (!is_forced && by_gpu.cells() > 1 && by_host.cells() == 1) setback_ = find_nccl_fault();
    const Seating& seating = is_forced || !setback_.empty() ? by_host : by_gpu;
    const std::string fault = seating.cells() < group_.size() ? open_cell(seating) : "";
    if (fault.empty()) return connect(seating);
    if (is_forced) {
      throw Error(fmt::format("CUDA IPC does not work: {}. Try --gpu-path auto", fault));
    }
    return through_host(
        fmt::format("CUDA IPC does not work: {}; and {}", fault,
                    setback_.empty() ? "NCCL refuses workers that share a GPU" : setback_));
  }

 private:
  void meet() {
    const Place here = place_of(context_, equipment_.device);
    wish_ = here.wish;
    const std::vector<Place> places = operation_.all_gather(here);
    std::map<std::uint64_t, int> first_on_card;
    for (int member = 0; member < group_.size(); ++member) {
      const Place& place = places[member];
      hosts_.push_back(place.host);
      gpus_.push_back(place.gpu);
      const int first = first_on_card.try_emplace(place.card, member).first->second;
      if (places[first].gpu != place.gpu && split_card_.empty()) {
        split_card_ = fmt::format(
            "{} have MIG instances of one card, which neither NCCL nor CUDA IPC connects",
            context_.roster.describe(ranks_of({first, member})));
      }
      if (place.wish == places[0].wish) continue;
      throw Error(fmt::format(
          "ranks disagree on PLATOON_GPU_PATH: {} has {} and {} has {}. Set it with --gpu-path",
          describe(0), name_of(places[0].wish), describe(member), name_of(place.wish)));
    }
  }

  Path through_host(const std::string& reason) {
    setback_ = reason;
    announce("host memory");
    return {};
  }

  // The first member's fault that is not empty, behind its name.
  std::string share_fault(const std::string& fault) {
    // A peer that has failed takes its memory with it, and that is then the cause to report.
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

  std::string open_cell(const Seating& seating) {
    const Seating::Place here = seating.places[group_.rank()];
    const std::vector<int> ranks = ranks_of(seating.members[here.cell]);
    std::string fault;
    cuda::Arena::Team* team = nullptr;
    if (ranks.size() > cuda::IpcAlgorithms::kMostMembers) {
      fault = fmt::format("would share memory with {} workers, and the most is {}", ranks.size(),
                          cuda::IpcAlgorithms::kMostMembers);
    } else if (ranks.size() > 1) {
      auto& arena = equipment_.arena;
      if (!arena) {
        rescue_.cover(
            arena.emplace(context_, equipment_.device, queue_, wish_ == Wish::ipc_cpu).signals());
      }
      team = arena->form_team(ranks, fault);
      if (team != nullptr) {
        cell_ = std::make_unique<cuda::IpcAlgorithms>(queue_, *arena, *team, here.seat,
                                                      context_.tuning);
      }
    }
    fault = share_fault(fault);
    if (!fault.empty()) return fault;
    if (wish_ != Wish::ipc_cpu) choose_waits(team);
    return share_fault(cell_ ? prove(*cell_, ranks) : "");
  }

  // `team` is null for a member that is alone in its cell.
  void choose_waits(const cuda::Arena::Team* team) {
    cuda::Signals* signals =
        team != nullptr && equipment_.arena ? &equipment_.arena->signals() : nullptr;
    std::byte* room = equipment_.room(Room::two_level).data();
    std::string fault;
    // A busy moment of the host must not decide this for the whole job.
    for (int trial = 0; trial < kTrialsOfWaits; ++trial) {
      fault = share_fault(signals != nullptr ? signals->try_stream_waits(team->peers, room) : "");
      if (fault.empty()) break;
    }
    if (signals != nullptr && !fault.empty()) signals->wait_on_cpu(fault);
  }

  // `cell_` is already open, where there is one.
  Path connect(const Seating& seating) {
    Path path;
    std::unique_ptr<BlockAlgorithms> leaders;
    if (seating.cells() > 1) {
      std::string fault = find_nccl_fault();
      if (fault.empty()) fault = share_fault(join_nccl(seating, path.communicator, leaders));
      if (!fault.empty()) throw Error(with_setback(fault));
    }
    announce(ways_of(seating));
    if (seating.cells() == 1) {
      path.algorithms = std::move(cell_);
    } else if (seating.cells() == group_.size()) {
      path.algorithms = std::move(leaders);
    } else {
      if (!cell_) cell_ = std::make_unique<BlockAlgorithms>(queue_);
      path.algorithms =
          std::make_unique<TwoLevel>(queue_, seating, group_.rank(), std::move(cell_),
                                     std::move(leaders), equipment_.room(Room::two_level));
    }
    return path;
  }

  std::string join_nccl(const Seating& seating, nccl::Comm*& communicator,
                        std::unique_ptr<BlockAlgorithms>& algorithms) {
    const Seating::Place here = seating.places[group_.rank()];
    const nccl::UniqueId id =
        operation_.all_gather(group_.rank() == 0 ? nccl::Comm::make_unique_id() : nccl::UniqueId{})
            .front();
    if (here.seat != 0) return {};
    std::vector<int> leaders;
    for (const std::vector<int>& cell : seating.members) leaders.push_back(ranks_[cell[0]]);
    communicator = &rescue_.make_communicator(equipment_.device, queue_.wait());
    try {
      communicator->connect(equipment_.device, id, here.cell, seating.cells());
      algorithms = std::make_unique<nccl::NcclAlgorithms>(
          queue_, *communicator, here.cell, seating.cells(), equipment_.room(Room::nccl));
      return prove(*algorithms, leaders, communicator);
    } catch (const Error&) {
      throw;
    } catch (const std::runtime_error& error) {
      // The others may be waiting inside NCCL, so this fault cannot be shared as the rest are.
      const bool shares = Seating(gpus_).cells() < seating.cells() || !split_card_.empty();
      throw std::runtime_error(with_setback(fmt::format(
          "cannot connect NCCL{}. {}",
          shares ? ", which refuses workers that share a GPU or its card" : "", error.what())));
    }
  }

  // A driver may map memory, or NCCL connect, where transfers then deliver nothing.
  std::string prove(BlockAlgorithms& algorithms, const std::vector<int>& ranks,
                    nccl::Comm* communicator = nullptr) {
    using Token = std::uint64_t;
    const auto token_of = [this](int rank) { return mix(mix(0, group_.attendance().group), rank); };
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
    const int self = index_of(context_.roster.rank(), ranks);
    tokens[self] = token_of(ranks[self]);

    std::byte* room = equipment_.room(Room::two_level).data();
    copy_when_idle(room, tokens.data(), tokens.size() * sizeof(Token));
    algorithms.all_gather(room + blocks[self].offset, room, blocks);
    if (equipment_.arena) equipment_.arena->end_operation();
    copy_when_idle(tokens.data(), room, tokens.size() * sizeof(Token));
    for (std::size_t i = 0; i < ranks.size(); ++i) {
      if (tokens[i] == token_of(ranks[i])) continue;
      return fmt::format(
          "read wrong data from rank {} in a test; the usual cause is PCIe ACS or an IOMMU",
          ranks[i]);
    }
    return {};
  }

  std::string ways_of(const Seating& seating) {
    std::vector<std::string> ways;
    if (seating.cells() < group_.size()) {
      const bool on_cpu = equipment_.arena && equipment_.arena->signals().waits_on_cpu();
      if (on_cpu && setback_.empty()) setback_ = equipment_.arena->signals().setback();
      ways.emplace_back(on_cpu ? "CUDA IPC, waiting on the CPU" : "CUDA IPC");
    }
    if (seating.cells() > 1) {
      ways.push_back(fmt::format("NCCL {} ({})", nccl::version_text(nccl::library().version),
                                 nccl::library().path));
    }
    return join(ways, ", then ");
  }

  void announce(const std::string& way) const {
    if (group_.rank() != 0) return;
    write_all(STDERR_FILENO, with_setback(fmt::format("platoon: GPU collectives of {} use {}",
                                                      describe_ranks(ranks_), way)) +
                                 "\n");
  }

  std::string with_setback(const std::string& text) const {
    return setback_.empty() ? text : fmt::format("{} (because {})", text, setback_);
  }

  std::vector<int> ranks_of(std::vector<int> members) const {
    for (int& member : members) member = ranks_[member];
    return members;
  }

  std::string describe(int member) const { return context_.roster.describe(ranks_[member]); }

  Context& context_;
  Operation& operation_;
  const Executor& group_;
  Equipment& equipment_;
  Rescue& rescue_;
  cuda::Queue& queue_;
  const std::vector<int>& ranks_;
  Wish wish_ = Wish::automatic;
  // Keys, by member.
  std::vector<std::uint64_t> hosts_;
  std::vector<std::uint64_t> gpus_;
  // Says which members have different parts of one card, if any do.
  std::string split_card_;
  std::unique_ptr<BlockAlgorithms> cell_;
  // Why the usual path was not taken.
  std::string setback_;
};

}  // namespace

Path open_path(Context& context, Operation& operation, Equipment& equipment, Rescue& rescue) {
  return PathFinder(context, operation, equipment, rescue).open();
}

}  // namespace platoon::collectives::gpu
