#include "collectives/cuda/block_algorithms.hpp"

#include <algorithm>

#include "collectives/common/tuning.hpp"

namespace platoon::collectives::cuda {

BlockAlgorithms::BlockAlgorithms(Queue& queue, int rank, int size)
    : queue_(queue), rank_(rank), size_(size), none_(size) {}

void BlockAlgorithms::all_reduce(const std::byte* in, std::byte* out, std::size_t bytes,
                                 const Reduction& reduction) {
  queue_.reduce(reduction, {&in, 1}, bytes, out);
}

void BlockAlgorithms::reduce_scatter(const std::byte* in, Blocks blocks, std::byte* out,
                                     const Reduction& reduction) {
  all_reduce(in + blocks[0].offset, out, blocks[0].bytes, reduction);
}

void BlockAlgorithms::all_gather(const std::byte* in, std::byte* out, Blocks blocks) {
  queue_.copy(out + blocks[0].offset, in, blocks[0].bytes);
}

void BlockAlgorithms::all_to_all(const std::byte* in, Blocks in_blocks, std::byte* out,
                                 Blocks out_blocks, std::size_t /*largest*/) {
  queue_.copy(out + out_blocks[0].offset, in + in_blocks[0].offset, in_blocks[0].bytes);
}

void BlockAlgorithms::broadcast(std::byte* data, std::size_t bytes, int root) {
  all_gather(data, data, only(root, bytes));
}

void BlockAlgorithms::reduce(const std::byte* in, std::byte* out, std::size_t bytes,
                             const Reduction& reduction, int root) {
  reduce_scatter(in, only(root, bytes), out, reduction);
}

void BlockAlgorithms::gather(const std::byte* in, std::byte* out, Blocks blocks, int root) {
  all_to_all(in, only(root, blocks[rank_].bytes), out, rank_ == root ? blocks : none_,
             largest_of(blocks));
}

void BlockAlgorithms::scatter(const std::byte* in, Blocks blocks, std::byte* out, int root) {
  all_to_all(in, rank_ == root ? blocks : none_, out, only(root, blocks[rank_].bytes),
             largest_of(blocks));
}

Blocks BlockAlgorithms::only(int member, std::size_t bytes) {
  one_ = none_;
  one_[member].bytes = bytes;
  return one_;
}

std::size_t BlockAlgorithms::part_bytes(std::size_t capacity, std::size_t parts,
                                        std::size_t needed) {
  return std::min(round_up(needed, kVectorBytes), capacity / parts / kVectorBytes * kVectorBytes);
}

Block BlockAlgorithms::within(Block block, Block window) {
  const std::size_t start = std::max(block.offset, window.offset);
  const std::size_t end = std::min(block.offset + block.bytes, window.offset + window.bytes);
  return start < end ? Block{start - window.offset, end - start} : Block{};
}

void BlockAlgorithms::add_copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  copies_.push_back({to, from, bytes});
}

void BlockAlgorithms::make_copies() {
  queue_.copy(copies_);
  copies_.clear();
}

}  // namespace platoon::collectives::cuda
