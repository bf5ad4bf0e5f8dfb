#include "collectives/cluster/cluster_algorithms.hpp"

namespace platoon::collectives {
namespace {

// Limits the requests that an all-to-all has under way, and so what a slower peer may have to
// buffer.
constexpr std::size_t kMostRequests = 16;

// Inline data reaches every host. Operations in which a host needs only part of the data therefore
// divide Tuning::inline_bytes by this.
constexpr std::size_t kInlineShare = 2;

DomainLayout layout_by_host(const RankMap& rank_map, const std::vector<int>& ranks) {
  std::vector<std::uint64_t> hosts;
  hosts.reserve(ranks.size());
  for (const int rank : ranks) hosts.push_back(rank_map.host_of(rank));
  return DomainLayout(hosts);
}

}  // namespace

ClusterAlgorithms::ClusterAlgorithms(EngineContext& context, const GroupState& group_state,
                                     HostAlgorithms& local)
    : ranks_(group_state.members),
      inline_bytes_(context.tuning.inline_bytes),
      segment_bytes_(context.tuning.segment_bytes),
      layout_(layout_by_host(context.rank_map, ranks_)),
      member_(index_of(context.rank_map.rank(), ranks_)),
      here_(layout_.coordinates[member_]),
      local_(local),
      requests_(context, ucx::collective_channel(group_state.group)),
      inter_host_(context, group_state, requests_, here_.domain),
      ring_count_(host_size(0)),
      local_blocks_(host_size(here_.domain)),
      outgoing_(segment_bytes_),
      incoming_(segment_bytes_) {
  for (int host = 0; host < hosts(); ++host) {
    ring_count_ = std::min(ring_count_, host_size(host));
    ring_ranks_.push_back(rank_in(host, here_.index));
  }
}

// The barrier compares signatures, so it is also the first step of every operation whose data is
// not sent inline.
void ClusterAlgorithms::barrier() {
  local_.barrier();
  if (here_.index == 0) inter_host_.agree(ring_ranks_, 0, nullptr);
  local_.broadcast(nullptr, 0, 0);
}

void ClusterAlgorithms::broadcast(std::byte* data, std::size_t bytes, int root) {
  const Coordinates source = layout_.coordinates[root];
  const bool at_source = here_.domain == source.domain;
  if (bytes <= inline_bytes_) {
    // The data is staged, so that nothing reaches the caller's buffer until all hosts have agreed.
    const bool is_root = member_ == root;
    if (is_root) copy_bytes(inter_host_.inline_data(), data, bytes);
    if (at_source) local_.broadcast(inter_host_.inline_data(), bytes, source.index);
    local_.barrier();
    if (here_.index == 0) inter_host_.agree(ring_ranks_, at_source ? bytes : 0, nullptr);
    local_.broadcast(inter_host_.inline_data(), at_source ? 0 : bytes, 0);
    if (!is_root) copy_bytes(data, inter_host_.inline_data(), bytes);
    return;
  }
  barrier();
  const std::vector<int> leaders = leaders_with(root);
  const int forwarder = at_source ? source.index : 0;
  for (std::size_t start = 0; start < bytes; start += segment_bytes_) {
    const Block segment = Block{0, bytes}.piece(start, segment_bytes_);
    if (here_.index == forwarder) {
      inter_host_.broadcast(leaders, source.domain, is_long(bytes), data + start, segment.bytes);
    }
    local_.broadcast(data + start, segment.bytes, forwarder);
  }
  requests_.wait();
}

void ClusterAlgorithms::all_reduce(const std::byte* in, std::byte* out, std::size_t bytes,
                                   const Reduction& reduction) {
  if (bytes <= inline_bytes_) return all_reduce_inline(in, out, bytes, reduction);
  barrier();
  const std::size_t stride = segment_bytes_ * hosts() * ring_count_;
  for (std::size_t start = 0; start < bytes; start += stride) {
    all_reduce_segment(in + start, out + start, std::min(stride, bytes - start), reduction);
  }
}

void ClusterAlgorithms::all_reduce_inline(const std::byte* in, std::byte* out, std::size_t bytes,
                                          const Reduction& reduction) {
  local_.reduce(in, inter_host_.inline_data(), bytes, reduction.first_step(), 0);
  if (here_.index == 0) {
    const Reduction between_hosts = reduction.middle_step();
    inter_host_.agree(ring_ranks_, bytes, &between_hosts);
    reduction.last_step()(out, inter_host_.inline_data(), bytes);
  }
  local_.broadcast(out, bytes, 0);
}

bool ClusterAlgorithms::fits_inline(std::size_t bytes) const {
  return bytes <= inline_bytes_ / kInlineShare;
}

// No two members fill the same byte, and the other bytes are zero, so a byte-wise maximum merges
// the parts.
template <class Fill>
const std::byte* ClusterAlgorithms::merge_inline(std::size_t bytes, const Fill& fill) {
  std::byte* merged = inter_host_.inline_data();
  std::memset(merged, 0, bytes);
  fill(merged);
  all_reduce_inline(merged, merged, bytes, Reduction(DataType::uint8, Op::max, 1));
  return merged;
}

void ClusterAlgorithms::gather_inline(const std::byte* in, std::byte* out, Blocks blocks,
                                      bool keeps) {
  const Block mine = blocks[member_];
  const std::byte* all = merge_inline(
      extent_of(blocks), [&](std::byte* to) { copy_bytes(to + mine.offset, in, mine.bytes); });
  if (!keeps) return;
  for (const Block& block : blocks) copy_bytes(out + block.offset, all + block.offset, block.bytes);
}

// The two-level all-reduce gives each ring one slice of the segment. Each host reduce-scatters the
// slices among its members, each ring all-reduces its slice between the hosts, and each host
// all-gathers the results.
void ClusterAlgorithms::all_reduce_segment(const std::byte* in, std::byte* out, std::size_t bytes,
                                           const Reduction& reduction) {
  const std::size_t stride = round_up(divide_up(bytes, ring_count_), kCacheLine);
  for (int index = 0; index < host_size(here_.domain); ++index) {
    local_blocks_[index] = Block{0, bytes}.piece(index * stride, stride);
  }
  const Block slice = local_blocks_[here_.index];
  std::byte* result = out + slice.offset;
  const std::byte* host_total = in;
  if (host_size(here_.domain) > 1 || reduction.first_step().divides()) {
    local_.reduce_scatter(in, local_blocks_, result, reduction.first_step());
    host_total = result;
  }
  if (slice.bytes > 0) {
    inter_host_.all_reduce(ring_ranks_, host_total, result, slice.bytes, reduction.middle_step());
    reduction.last_step()(result, result, slice.bytes);
  }
  local_.all_gather(result, out, local_blocks_);
}

void ClusterAlgorithms::reduce(const std::byte* in, std::byte* out, std::size_t bytes,
                               const Reduction& reduction, int root) {
  if (fits_inline(bytes)) {
    return all_reduce_inline(in, member_ == root ? out : inter_host_.inline_data(), bytes,
                             reduction);
  }
  barrier();
  const Coordinates target = layout_.coordinates[root];
  const std::vector<int> leaders = leaders_with(root);
  const int forwarder = here_.domain == target.domain ? target.index : 0;
  for (std::size_t start = 0; start < bytes; start += segment_bytes_) {
    const std::size_t length = std::min(segment_bytes_, bytes - start);
    local_.reduce(in + start, outgoing_.data(), length, reduction.first_step(), forwarder);
    if (here_.index != forwarder) continue;
    inter_host_.reduce(leaders, target.domain, is_long(bytes), outgoing_.data(), length,
                       reduction.middle_step());
    if (member_ == root) reduction.last_step()(out + start, outgoing_.data(), length);
  }
}

// Each host reduces the blocks of every host in turn, its own first, and sends each partial result
// straight to the block's owner. A block thus crosses the network once per host, however many
// members that host has.
void ClusterAlgorithms::reduce_scatter(const std::byte* in, Blocks blocks, std::byte* out,
                                       const Reduction& reduction) {
  if (const std::size_t extent = extent_of(blocks); fits_inline(extent)) {
    all_reduce_inline(in, inter_host_.inline_data(), extent, reduction);
    const Block mine = blocks[member_];
    return copy_bytes(out, inter_host_.inline_data() + mine.offset, mine.bytes);
  }
  barrier();
  const Reduction first = reduction.first_step();
  // Returns where this member's part of the host's total is. A lone member's input is that total.
  const auto reduce_in_host = [&](Blocks parts, std::byte* room) -> const std::byte* {
    if (parts.size() == 1 && !first.divides()) return in + parts.front().offset;
    local_.reduce_scatter(in, parts, room, first);
    return room;
  };
  const std::size_t largest = largest_of(blocks);
  for (std::size_t start = 0; start < largest; start += segment_bytes_) {
    const Block piece{start, segment_bytes_};
    const Block mine = Block{0, blocks[member_].bytes}.piece(start, segment_bytes_);
    std::byte* result = out + mine.offset;
    const std::byte* so_far = reduce_in_host(blocks_of(blocks, here_.domain, 0, piece), result);
    for (int step = 1; step < hosts(); ++step) {
      const int to = (here_.domain + step) % hosts();
      const int from = (here_.domain + hosts() - step) % hosts();
      // Each member here serves one member there at a time, so a larger host takes several waves.
      const int waves = static_cast<int>(divide_up(host_size(to), host_size(here_.domain)));
      requests_.receive(rank_in(from, here_.index), incoming_.data(), mine.bytes);
      for (int wave = 0; wave < waves; ++wave) {
        const int first_index = wave * host_size(here_.domain);
        const Blocks theirs = blocks_of(blocks, to, first_index, piece);
        const std::byte* total = reduce_in_host(theirs, outgoing_.data());
        requests_.send(rank_in(to, first_index + here_.index), total, theirs[here_.index].bytes);
        requests_.wait_for_sends();
      }
      requests_.wait();
      reduction.middle_step()(result, std::exchange(so_far, result), incoming_.data(), mine.bytes);
    }
    reduction.last_step()(result, result, mine.bytes);
  }
}

// Each block goes once to each other host, to the member at the same index, which shares it within
// that host.
void ClusterAlgorithms::all_gather(const std::byte* in, std::byte* out, Blocks blocks) {
  if (fits_inline(extent_of(blocks))) return gather_inline(in, out, blocks, true);
  barrier();
  const int local_size = host_size(here_.domain);
  for (int step = 1; step < hosts(); ++step) {
    const int from = (here_.domain + hosts() - step) % hosts();
    for (int index = here_.index; index < host_size(from); index += local_size) {
      const Block block = blocks[layout_.members[from][index]];
      requests_.receive(rank_in(from, index), out + block.offset, block.bytes);
    }
    requests_.send(rank_in((here_.domain + step) % hosts(), here_.index), in,
                   blocks[member_].bytes);
  }
  requests_.wait();
  for (int host = 0; host < hosts(); ++host) {
    for (int first_index = 0; first_index < host_size(host); first_index += local_size) {
      const Blocks wave = blocks_of(blocks, host, first_index);
      local_.all_gather(host == here_.domain ? in : out + wave[here_.index].offset, out, wave);
    }
  }
}

void ClusterAlgorithms::gather(const std::byte* in, std::byte* out, Blocks blocks, int root) {
  if (fits_inline(extent_of(blocks))) return gather_inline(in, out, blocks, member_ == root);
  barrier();
  if (is_remote(root)) {
    requests_.send(ranks_[root], in, blocks[member_].bytes);
  } else {
    for (int member = 0; member_ == root && member < std::ssize(ranks_); ++member) {
      if (!is_remote(member)) continue;
      requests_.receive(ranks_[member], out + blocks[member].offset, blocks[member].bytes);
    }
    local_.gather(in, out, blocks_of(blocks, here_.domain), layout_.coordinates[root].index);
  }
  requests_.wait();
}

void ClusterAlgorithms::scatter(const std::byte* in, Blocks blocks, std::byte* out, int root) {
  if (const std::size_t extent = extent_of(blocks); fits_inline(extent)) {
    const std::byte* all = merge_inline(
        extent, [&](std::byte* to) { copy_bytes(to, in, member_ == root ? extent : 0); });
    const Block mine = blocks[member_];
    return copy_bytes(out, all + mine.offset, mine.bytes);
  }
  barrier();
  if (is_remote(root)) {
    requests_.receive(ranks_[root], out, blocks[member_].bytes);
  } else {
    for (int member = 0; member_ == root && member < std::ssize(ranks_); ++member) {
      if (!is_remote(member)) continue;
      requests_.send(ranks_[member], in + blocks[member].offset, blocks[member].bytes);
    }
    local_.scatter(in, blocks_of(blocks, here_.domain), out, layout_.coordinates[root].index);
  }
  requests_.wait();
}

// In step s, each pair of members whose numbers add up to s (modulo the size) swaps blocks, a
// segment at a time.
void ClusterAlgorithms::all_to_all(const std::byte* in, Blocks in_blocks, std::byte* out,
                                   Blocks out_blocks, std::size_t largest) {
  const int size = static_cast<int>(ranks_.size());
  if (fits_inline(largest) && fits_inline(largest * size * size)) {
    const auto offset_of = [&](int from, int to) { return (from * size + to) * largest; };
    const std::byte* all = merge_inline(offset_of(size, 0), [&](std::byte* to) {
      for (int peer = 0; peer < size; ++peer) {
        const Block block = in_blocks[peer];
        copy_bytes(to + offset_of(member_, peer), in + block.offset, block.bytes);
      }
    });
    for (int peer = 0; peer < size; ++peer) {
      const Block block = out_blocks[peer];
      copy_bytes(out + block.offset, all + offset_of(peer, member_), block.bytes);
    }
    return;
  }
  barrier();
  const Blocks local_in = blocks_of(in_blocks, here_.domain);
  const std::vector<Block> kept_in(local_in.begin(), local_in.end());
  local_.all_to_all(in, kept_in, out, blocks_of(out_blocks, here_.domain), largest);

  for (int step = 0; step < size; ++step) {
    const int peer = (step + size - member_) % size;
    if (!is_remote(peer)) continue;
    const std::size_t longer = std::max(in_blocks[peer].bytes, out_blocks[peer].bytes);
    for (std::size_t start = 0; start < longer; start += segment_bytes_) {
      const Block sent = in_blocks[peer].piece(start, segment_bytes_);
      const Block received = out_blocks[peer].piece(start, segment_bytes_);
      std::byte* destination = in == out ? incoming_.data() : out + received.offset;
      requests_.receive(ranks_[peer], destination, received.bytes);
      requests_.send(ranks_[peer], in + sent.offset, sent.bytes);
      if (in == out || requests_.outstanding() >= kMostRequests) requests_.wait();
      copy_bytes(out + received.offset, destination, received.bytes);
    }
  }
  requests_.wait();
}

std::vector<int> ClusterAlgorithms::leaders_with(int root) const {
  std::vector<int> leaders(hosts());
  for (int host = 0; host < hosts(); ++host) leaders[host] = rank_in(host, 0);
  leaders[layout_.coordinates[root].domain] = ranks_[root];
  return leaders;
}

Blocks ClusterAlgorithms::blocks_of(Blocks all, int host, int first, Block piece) {
  for (int index = 0; index < host_size(here_.domain); ++index) {
    local_blocks_[index] =
        first + index < host_size(host)
            ? all[layout_.members[host][first + index]].piece(piece.offset, piece.bytes)
            : Block{};
  }
  return local_blocks_;
}

}  // namespace platoon::collectives
