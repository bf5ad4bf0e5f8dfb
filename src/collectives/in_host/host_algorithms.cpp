#include "collectives/in_host/host_algorithms.hpp"

namespace platoon::collectives {
namespace {

// With more members than this, pieces shrink, so that a host's shared memory grows only linearly
// with the number of members.
constexpr std::size_t kMostPiecesPerSlot = 8;

std::size_t slot_bytes_for(std::size_t members, const Tuning& tuning) {
  return std::max(std::min(members, kMostPiecesPerSlot) * tuning.piece_bytes, members * kCacheLine);
}

// Calls `step` with each multiple of `stride` below `bytes`. An empty operation still takes one
// step, in which the members compare their calls.
template <class Step>
void for_each_start(std::size_t bytes, std::size_t stride, const Step& step) {
  std::size_t start = 0;
  do {
    step(start);
    start += stride;
  } while (start < bytes);
}

}  // namespace

HostAlgorithms::HostAlgorithms(EngineContext& context, const GroupState& group_state,
                               const std::vector<int>& members)
    : tuning_(context.tuning),
      slot_bytes_(slot_bytes_for(members.size(), tuning_)),
      slots_(context, group_state, members, slot_bytes_),
      direct_(context, slots_),
      rank_(slots_.rank()),
      size_(slots_.size()),
      sources_(size_),
      root_blocks_(size_) {}

template <class Fill>
void HostAlgorithms::round(std::size_t bytes, bool reads, const Fill& fill) {
  do {
    fill(slots_.open(bytes));
    slots_.post();
    if (!reads) return slots_.await_previous();
  } while (slots_.await() > 0);  // Members that made offers now post their data instead.
}

void HostAlgorithms::barrier() {
  if (size_ > 1) round(0, true, [](std::byte*) {});
}

void HostAlgorithms::broadcast(std::byte* data, std::size_t bytes, int root) {
  if (size_ == 1) return;
  // Several pieces let the others copy out while the root is still copying in.
  const std::size_t stride = part_bytes(bytes, 2);
  for_each_start(bytes, stride, [&](std::size_t start) {
    const Block piece = Block{0, bytes}.piece(start, stride);
    round(stride, rank_ != root, [&](std::byte* outbox) {
      if (rank_ == root) stage_(outbox, data + start, piece.bytes);
    });
    if (rank_ != root) deliver(data + start, slots_.inbox(root), piece.bytes, bytes);
  });
}

void HostAlgorithms::all_reduce(const std::byte* in, std::byte* out, std::size_t bytes,
                                const Reduction& reduction) {
  if (size_ == 1) return copy_bytes(out, in, bytes);
  if (bytes >= tuning_.direct_bytes && direct_.all_reduce(in, out, bytes, reduction)) return;
  if (bytes > std::min(tuning_.one_shot_bytes / size_, slot_bytes_)) {
    return all_reduce_in_two_shots(in, out, bytes, reduction);
  }
  round(bytes, true, [&](std::byte* outbox) { stage_(outbox, in, bytes); });
  reduce_inboxes(out, in, 0, bytes, reduction);
}

// The buffer is cut into chunks, and each chunk into one piece for each member to reduce. In a
// round, a member's slot holds its input for the other members' pieces of one chunk. The place of
// its own piece holds its result for the chunk before. So the reduce-scatter of one chunk and the
// all-gather of the previous chunk share a round.
void HostAlgorithms::all_reduce_in_two_shots(const std::byte* in, std::byte* out, std::size_t bytes,
                                             const Reduction& reduction) {
  const std::size_t stride = part_bytes(round_up(divide_up(bytes, size_), kCacheLine), size_);
  const std::size_t chunks = divide_up(bytes, stride * size_);
  const auto piece_of = [&](std::size_t chunk, int member) {
    return Block{0, bytes}.piece((chunk * size_ + member) * stride, stride);
  };
  // In place, the result replaces input that has just been read into the cache.
  const bool streams = in != out && bytes >= tuning_.uncached_bytes;
  for (std::size_t chunk = 0; chunk <= chunks; ++chunk) {
    round(stride * size_, true, [&](std::byte* outbox) {
      if (chunk > 0) {
        const Block mine = piece_of(chunk - 1, rank_);
        std::byte* result = out + mine.offset;
        std::byte* posted = outbox + rank_ * stride;
        reduce_inboxes(streams ? posted : result, in + mine.offset, rank_ * stride, mine.bytes,
                       reduction);
        streams ? stream_bytes(result, posted, mine.bytes) : stage_(posted, result, mine.bytes);
      }
      for (int member = 0; member < size_; ++member) {
        const Block theirs = piece_of(chunk, member);
        if (member != rank_) stage_(outbox + member * stride, in + theirs.offset, theirs.bytes);
      }
    });
    for (int member = 0; chunk > 0 && member < size_; ++member) {
      if (member == rank_) continue;
      const Block theirs = piece_of(chunk - 1, member);
      (streams ? stream_bytes : copy_bytes)(out + theirs.offset,
                                            slots_.inbox(member) + member * stride, theirs.bytes);
    }
  }
}

void HostAlgorithms::reduce(const std::byte* in, std::byte* out, std::size_t bytes,
                            const Reduction& reduction, int root) {
  std::fill(root_blocks_.begin(), root_blocks_.end(), Block{});
  root_blocks_[root].bytes = bytes;
  reduce_scatter(in, root_blocks_, out, reduction);
}

void HostAlgorithms::reduce_scatter(const std::byte* in, Blocks blocks, std::byte* out,
                                    const Reduction& reduction) {
  const Block mine = blocks[rank_];
  if (size_ == 1) return reduction(out, in + mine.offset, mine.bytes);
  const std::size_t largest = largest_of(blocks);
  const bool may_be_offered = largest >= tuning_.direct_bytes;
  if (may_be_offered && direct_.reduce_scatter(in, blocks, out, reduction)) return;

  // Only blocks that have data get a part of the slot.
  const auto has_data = [](const Block& block) { return block.bytes > 0; };
  const std::size_t parts = std::count_if(blocks.begin(), blocks.end(), has_data);
  const std::size_t my_part = std::count_if(blocks.begin(), blocks.begin() + rank_, has_data);
  const std::size_t stride = part_bytes(largest, std::max<std::size_t>(parts, 2));
  for_each_start(largest, stride, [&](std::size_t start) {
    const Block piece = mine.piece(start, stride);
    const bool reads = piece.bytes > 0 || largest == 0 || (may_be_offered && start == 0);
    round(stride * parts, reads, [&](std::byte* outbox) {
      for (int member = 0; member < size_; ++member) {
        const Block theirs = blocks[member].piece(start, stride);
        if (member != rank_) stage_(outbox, in + theirs.offset, theirs.bytes);
        if (has_data(blocks[member])) outbox += stride;
      }
    });
    if (piece.bytes > 0) {
      reduce_inboxes(out + start, in + piece.offset, my_part * stride, piece.bytes, reduction);
    }
  });
}

void HostAlgorithms::all_gather(const std::byte* in, std::byte* out, Blocks blocks) {
  if (size_ > 1 && largest_of(blocks) >= tuning_.direct_bytes &&
      direct_.all_gather(in, out, blocks)) {
    return;
  }
  collect(in, out, blocks, true);
}

void HostAlgorithms::gather(const std::byte* in, std::byte* out, Blocks blocks, int root) {
  collect(in, out, blocks, rank_ == root);
}

void HostAlgorithms::collect(const std::byte* in, std::byte* out, Blocks blocks, bool reads) {
  if (size_ == 1) return copy_bytes(out + blocks[0].offset, in, blocks[0].bytes);
  const std::size_t largest = largest_of(blocks);
  const std::size_t stride = part_bytes(largest, 2);
  for_each_start(largest, stride, [&](std::size_t start) {
    const Block mine = Block{0, blocks[rank_].bytes}.piece(start, stride);
    round(stride, reads, [&](std::byte* outbox) { stage_(outbox, in + mine.offset, mine.bytes); });
    for (int member = 0; reads && member < size_; ++member) {
      const Block piece = blocks[member].piece(start, stride);
      const std::byte* from = member == rank_ ? in + mine.offset : slots_.inbox(member);
      deliver(out + piece.offset, from, piece.bytes, largest * size_);
    }
  });
}

void HostAlgorithms::scatter(const std::byte* in, Blocks blocks, std::byte* out, int root) {
  const std::size_t largest = largest_of(blocks);
  const std::size_t stride = part_bytes(largest, size_);
  for_each_start(largest, stride, [&](std::size_t start) {
    round(stride * size_, rank_ != root, [&](std::byte* outbox) {
      for (int member = 0; rank_ == root && member < size_; ++member) {
        const Block piece = blocks[member].piece(start, stride);
        if (member != root) stage_(outbox + member * stride, in + piece.offset, piece.bytes);
      }
    });
    const Block piece = blocks[rank_].piece(start, stride);
    if (piece.bytes == 0) return;
    const std::byte* from = rank_ == root ? in + piece.offset : slots_.inbox(root) + rank_ * stride;
    deliver(out + start, from, piece.bytes, largest);
  });
}

// This is safe in place, because each piece is staged before the piece that replaces it arrives.
void HostAlgorithms::all_to_all(const std::byte* in, Blocks in_blocks, std::byte* out,
                                Blocks out_blocks, std::size_t largest) {
  const Block kept = in_blocks[rank_];
  if (size_ == 1) return copy_bytes(out + out_blocks[0].offset, in + kept.offset, kept.bytes);
  if (largest >= tuning_.direct_bytes &&
      direct_.all_to_all(in, in_blocks, out, out_blocks, largest)) {
    return;
  }
  const std::size_t stride = part_bytes(largest, size_);
  // A member needs no part of its slot for itself.
  const auto part = [&](int from, int to) { return (to < from ? to : to - 1) * stride; };
  for_each_start(largest, stride, [&](std::size_t start) {
    round(stride * (size_ - 1), true, [&](std::byte* outbox) {
      for (int member = 0; member < size_; ++member) {
        const Block piece = in_blocks[member].piece(start, stride);
        if (member != rank_) stage_(outbox + part(rank_, member), in + piece.offset, piece.bytes);
      }
    });
    for (int member = 0; member < size_; ++member) {
      const Block piece = out_blocks[member].piece(start, stride);
      const std::byte* from = member == rank_ ? in + kept.piece(start, stride).offset
                                              : slots_.inbox(member) + part(member, rank_);
      deliver(out + piece.offset, from, piece.bytes, largest * size_);
    }
  });
}

void HostAlgorithms::reduce_inboxes(std::byte* out, const std::byte* own, std::size_t offset,
                                    std::size_t bytes, const Reduction& reduction) {
  for (int member = 0; member < size_; ++member) {
    sources_[member] = member == rank_ ? own : slots_.inbox(member) + offset;
  }
  reduction(out, sources_, bytes);
}

void HostAlgorithms::deliver(std::byte* to, const std::byte* from, std::size_t bytes,
                             std::size_t total) const {
  if (to == from) return;
  total < tuning_.uncached_bytes ? copy_bytes(to, from, bytes) : stream_bytes(to, from, bytes);
}

std::size_t HostAlgorithms::part_bytes(std::size_t needed, std::size_t parts) const {
  if (needed * parts <= slot_bytes_) return needed;
  return slot_bytes_ / parts / kCacheLine * kCacheLine;
}

}  // namespace platoon::collectives
