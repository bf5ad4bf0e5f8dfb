#include "collectives/cuda/ipc_algorithms.hpp"

#include <algorithm>

namespace platoon::collectives::cuda {

IpcAlgorithms::IpcAlgorithms(Queue& queue, Arena& arena, Arena::IpcGroup& group, int rank,
                             const Tuning& tuning)
    : BlockAlgorithms(queue, rank, static_cast<int>(group.arenas.size())),
      arena_(arena),
      group_(group),
      slot_bytes_(arena.slot_bytes()),
      one_shot_bytes_(tuning.gpu_one_shot_bytes),
      sources_(size_) {}

// Two members always use the one-shot algorithm, because two shots would save them no traffic.
void IpcAlgorithms::all_reduce(const std::byte* in, std::byte* out, std::size_t bytes,
                               const Reduction& reduction) {
  const std::size_t chunk = part_bytes(slot_bytes_, size_, slot_bytes_) * size_;
  for (std::size_t start = 0; start < bytes; start += chunk) {
    const std::size_t length = std::min(chunk, bytes - start);
    if (size_ == 2 || length * size_ <= one_shot_bytes_) {
      all_reduce_in_one_shot(in + start, out + start, length, reduction);
    } else {
      all_reduce_in_two_shots(in + start, out + start, length, reduction);
    }
  }
}

// Each member reduces the whole buffer.
void IpcAlgorithms::all_reduce_in_one_shot(const std::byte* in, std::byte* out, std::size_t bytes,
                                           const Reduction& reduction) {
  queue_.copy(arena_.open(group_), in, bytes);
  arena_.barrier(group_);
  queue_.reduce(reduction, sources(in, 0), bytes, out);
}

// Each member reduces one slice, straight into its next slot, and then copies the other slices from
// the other members' slots.
void IpcAlgorithms::all_reduce_in_two_shots(const std::byte* in, std::byte* out, std::size_t bytes,
                                            const Reduction& reduction) {
  const std::size_t stride = part_bytes(slot_bytes_, size_, divide_up(bytes, size_));
  const auto slice_of = [&](int member) { return Block{0, bytes}.piece(member * stride, stride); };
  const Block mine = slice_of(rank_);
  const std::size_t after = mine.offset + mine.bytes;

  std::byte* outbox = arena_.open(group_);
  add_copy(outbox, in, mine.offset);
  add_copy(outbox + after, in + after, bytes - after);
  make_copies();
  arena_.barrier(group_);

  queue_.reduce(reduction, sources(in + mine.offset, mine.offset), mine.bytes, out + mine.offset,
                arena_.open(group_));
  arena_.barrier(group_);
  for (int step = 1; step < size_; ++step) {
    const int member = (rank_ + step) % size_;
    add_copy(out + slice_of(member).offset, inbox(member), slice_of(member).bytes);
  }
  make_copies();
}

void IpcAlgorithms::reduce_scatter(const std::byte* in, Blocks blocks, std::byte* out,
                                   const Reduction& reduction) {
  // Only blocks that have data get a part of the slot.
  const auto has_data = [](const Block& block) { return block.bytes > 0; };
  const std::size_t parts = std::count_if(blocks.begin(), blocks.end(), has_data);
  const std::size_t my_part = std::count_if(blocks.begin(), blocks.begin() + rank_, has_data);
  if (parts == 0) return;
  const std::size_t largest = largest_of(blocks);
  const std::size_t stride = part_bytes(slot_bytes_, parts, largest);
  for (std::size_t start = 0; start < largest; start += stride) {
    std::byte* outbox = arena_.open(group_);
    for (int member = 0; member < size_; ++member) {
      const Block piece = blocks[member].piece(start, stride);
      if (member != rank_) add_copy(outbox, in + piece.offset, piece.bytes);
      if (has_data(blocks[member])) outbox += stride;
    }
    make_copies();
    arena_.barrier(group_);
    const Block mine = blocks[rank_].piece(start, stride);
    if (mine.bytes == 0) continue;
    queue_.reduce(reduction, sources(in + mine.offset, my_part * stride), mine.bytes, out + start);
  }
}

void IpcAlgorithms::all_gather(const std::byte* in, std::byte* out, Blocks blocks) {
  const std::size_t largest = largest_of(blocks);
  for (std::size_t start = 0; start < largest; start += slot_bytes_) {
    const Block mine = Block{0, blocks[rank_].bytes}.piece(start, slot_bytes_);
    queue_.copy(arena_.open(group_), in + mine.offset, mine.bytes);
    arena_.barrier(group_);
    // Each member starts with a different peer, which spreads the load on the links.
    for (int step = 0; step < size_; ++step) {
      const int member = (rank_ + step) % size_;
      const Block piece = blocks[member].piece(start, slot_bytes_);
      add_copy(out + piece.offset, step == 0 ? in + mine.offset : inbox(member), piece.bytes);
    }
    make_copies();
  }
}

// This is safe in place, because each piece is staged before the piece that replaces it arrives.
void IpcAlgorithms::all_to_all(const std::byte* in, Blocks in_blocks, std::byte* out,
                               Blocks out_blocks, std::size_t largest) {
  const std::size_t stride = part_bytes(slot_bytes_, size_ - 1, largest);
  // Part s of a slot is for the member whose rank is s + 1 higher, modulo the size.
  for (std::size_t start = 0; start < largest; start += stride) {
    std::byte* outbox = arena_.open(group_);
    for (int step = 1; step < size_; ++step) {
      const Block piece = in_blocks[(rank_ + step) % size_].piece(start, stride);
      add_copy(outbox + (step - 1) * stride, in + piece.offset, piece.bytes);
    }
    make_copies();
    arena_.barrier(group_);
    const std::byte* kept = in + in_blocks[rank_].piece(start, stride).offset;
    for (int step = 0; step < size_; ++step) {
      const int member = (rank_ + size_ - step) % size_;
      const Block piece = out_blocks[member].piece(start, stride);
      add_copy(out + piece.offset, step == 0 ? kept : inbox(member) + (step - 1) * stride,
               piece.bytes);
    }
    make_copies();
  }
}

Reduction::Sources IpcAlgorithms::sources(const std::byte* own, std::size_t offset) {
  for (int member = 0; member < size_; ++member) {
    sources_[member] = member == rank_ ? own : inbox(member) + offset;
  }
  return sources_;
}

}  // namespace platoon::collectives::cuda
