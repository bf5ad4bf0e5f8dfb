#include "collectives/gpu/path.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <numeric>

#include <fmt/core.h>
#include <platoon/error.hpp>

#include "base/environment.hpp"
#include "base/text.hpp"
#include "collectives/cuda/ipc_algorithms.hpp"
#include "collectives/gpu/two_level.hpp"
#include "collectives/nccl/nccl_algorithms.hpp"

namespace platoon::collectives::gpu {
namespace {

using cuda::BlockAlgorithms;
using Room = Equipment::Room;

enum class Wish : std::uint64_t { automatic, ipc, ipc_cpu, nccl };
constexpr std::array<std::string_view, 4> kWishNames = {"auto", "ipc", "ipc-cpu", "nccl"};

Wish read_wish(const Environment& environment) {
  const std::string name = value_of(environment, "PLATOON_GPU_PATH");
  const auto* found = std::find(kWishNames.begin(), kWishNames.end(), name.empty() ? "auto" : name);
  if (found == kWishNames.end()) {
    throw std::runtime_error(
        fmt::format("PLATOON_GPU_PATH is '{}'; make it auto, ipc, ipc-cpu or nccl", name));
  }
  return static_cast<Wish>(found - kWishNames.begin());
}

std::uint64_t digest_of(std::uint64_t start, const std::string& text) {
  return std::accumulate(text.begin(), text.end(), start,
                         [](std::uint64_t sum, unsigned char c) { return mix(sum, c); });
}

// Every decision rests on what all members have been told, so they all take the same.
class PathFinder {
 public:
  PathFinder(Context& context, Executor& group, Equipment& equipment)
      : context_(context),
        group_(group),
        equipment_(equipment),
        queue_(equipment.queue),
        ranks_(group.attendance().members) {}

  Path open() {
    meet();
    if (group_.size() == 1) return {std::make_unique<BlockAlgorithms>(queue_)};
    const Seating by_gpu(gpus_);
    const Seating by_host(hosts_);
    std::vector<std::uint64_t> apart(group_.size());
    std::iota(apart.begin(), apart.end(), 0);
    if (wish_ == Wish::nccl) return connect(Seating(apart));

    bool needs_ipc = wish_ != Wish::automatic;
    if (!needs_ipc && by_gpu.cells() > 1 && by_host.cells() == 1) {
      setback_ = find_nccl_fault();
      needs_ipc = !setback_.empty();
    }
    const Seating& seating = needs_ipc ? by_host : by_gpu;
    const std::string fault = seating.cells() < group_.size() ? open_cell(seating) : "";
    if (fault.empty()) return connect(seating);
    if (needs_ipc) {
      throw Error(
          fmt::format("CUDA IPC does not work: {}. {}", fault,
                      setback_.empty() ? "Try --gpu-path nccl" : "Nor does NCCL: " + setback_));
    }
    setback_ = "CUDA IPC does not work: " + fault;
    cell_.reset();
    return connect(Seating(apart));
  }

 private:
  // Workers that NCCL is told to take for different hosts are treated so here too.
  void meet() {
    struct Member {
      std::uint64_t host, gpu;
      Wish wish;
    };
    const Environment environment = current_environment();
    wish_ = read_wish(environment);
    const std::uint64_t host = digest_of(mix(0, context_.roster.host_of(context_.roster.rank())),
                                         value_of(environment, "NCCL_HOSTID"));
    const std::vector<Member> members =
        group_.all_gather(Member{host, digest_of(host, equipment_.device.uuid()), wish_});
    for (int member = 0; member < group_.size(); ++member) {
      hosts_.push_back(members[member].host);
      gpus_.push_back(members[member].gpu);
      if (members[member].wish == members[0].wish) continue;
      const auto name = [&](int of) { return kWishNames[static_cast<int>(members[of].wish)]; };
      throw Error(fmt::format(
          "ranks disagree on PLATOON_GPU_PATH: {} has {} and {} has {}. Set it with --gpu-path",
          describe(0), name(0), describe(member), name(member)));
    }
  }

  // The first member's fault that is not empty, behind its name.
  std::string share_fault(const std::string& fault) {
    // A peer that has failed takes its memory with it, and that is then the cause to report.
    context_.waiter.check_health();
    std::array<char, 400> mine{};
    fault.copy(mine.data(), mine.size() - 1);
    const auto faults = group_.all_gather(mine);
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
    const int first_version = group_.all_gather(version).front();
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
    if (ranks.size() > cuda::IpcAlgorithms::kMostMembers) {
      fault = fmt::format("would share memory with {} workers, and the most is {}", ranks.size(),
                          cuda::IpcAlgorithms::kMostMembers);
    } else if (ranks.size() > 1) {
      auto& arena = equipment_.arena;
      if (!arena) arena.emplace(context_, equipment_.device, queue_, wish_ == Wish::ipc_cpu);
      if (cuda::Arena::Team* team = arena->form_team(ranks, fault)) {
        cell_ = std::make_unique<cuda::IpcAlgorithms>(queue_, *arena, *team, here.seat,
                                                      context_.tuning);
      }
    }
    fault = share_fault(fault);
    return fault.empty() ? share_fault(cell_ ? prove(*cell_, ranks) : "") : fault;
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
    if (group_.rank() == 0) announce(seating);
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
    if (here.seat != 0) return {};
    std::vector<int> leaders;
    for (const std::vector<int>& cell : seating.members) leaders.push_back(ranks_[cell[0]]);
    // The groups made by one split share a number, but no member.
    const std::string key = fmt::format("nccl/{}/{}", group_.attendance().group, leaders[0]);
    communicator =
        equipment_.communicators.emplace_back(std::make_unique<nccl::Comm>(queue_)).get();
    try {
      if (here.cell == 0) context_.job->put(key, nccl::Comm::make_unique_id());
      communicator->connect(context_.job->get(key, leaders[0]), here.cell, seating.cells());
      algorithms = std::make_unique<nccl::NcclAlgorithms>(
          queue_, *communicator, here.cell, seating.cells(), equipment_.room(Room::nccl));
      return prove(*algorithms, leaders, communicator);
    } catch (const Error&) {
      throw;
    } catch (const std::runtime_error& error) {
      // The others may be waiting inside NCCL, so this fault cannot be shared as the rest are.
      const bool shares = Seating(gpus_).cells() < seating.cells();
      throw std::runtime_error(with_setback(
          fmt::format("cannot connect NCCL{}. {}",
                      shares ? ", which refuses workers that share a GPU" : "", error.what())));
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

  void announce(const Seating& seating) {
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
    write_all(STDERR_FILENO,
              with_setback(fmt::format("platoon: GPU collectives of {} use {}",
                                       describe_ranks(ranks_), join(ways, ", then "))) +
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
  Executor& group_;
  Equipment& equipment_;
  cuda::Queue& queue_;
  const std::vector<int>& ranks_;
  Wish wish_ = Wish::automatic;
  // Keys, by member.
  std::vector<std::uint64_t> hosts_;
  std::vector<std::uint64_t> gpus_;
  std::unique_ptr<BlockAlgorithms> cell_;
  // Why the usual path was not taken.
  std::string setback_;
};

}  // namespace

Path open_path(Context& context, Executor& group, Equipment& equipment) {
  return PathFinder(context, group, equipment).open();
}

}  // namespace platoon::collectives::gpu
