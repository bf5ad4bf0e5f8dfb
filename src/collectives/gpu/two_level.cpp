#include "collectives/gpu/two_level.hpp"

#include <algorithm>

namespace platoon::collectives::gpu {

TwoLevel::TwoLevel(cuda::Queue& queue, DomainLayout layout, int rank,
                   std::unique_ptr<BlockAlgorithms> within_domain,
                   std::unique_ptr<BlockAlgorithms> leaders, std::span<std::byte> work_area)
    : BlockAlgorithms(queue, rank, static_cast<int>(layout.coordinates.size())),
      layout_(std::move(layout)),
      here_(layout_.coordinates[rank]),
      local_members_(layout_.members[here_.domain]),
      domain_size_(layout_.domain_size(here_.domain)),
      within_domain_(std::move(within_domain)),
      leaders_(std::move(leaders)),
      work_area_(work_area),
      local_blocks_(domain_size_),
      domain_blocks_(layout_.domains()) {
  for (int other = 0; other < layout_.domains(); ++other) {
    max_domain_size_ = std::max(max_domain_size_, layout_.domain_size(other));
  }
}

template <class BlockAtIndex>
Blocks TwoLevel::local_blocks(const BlockAtIndex& block_of) {
  for (int index = 0; index < domain_size_; ++index) local_blocks_[index] = block_of(index);
  return local_blocks_;
}

void TwoLevel::reduce_to_leaders(const std::byte* in, std::byte* out, std::size_t bytes,
                                 const Reduction& reduction) {
  within_domain_->reduce(in, out, bytes, reduction.first_step(), 0);
  if (leaders_) leaders_->all_reduce(out, out, bytes, reduction.last_step());
}

void TwoLevel::all_reduce(const std::byte* in, std::byte* out, std::size_t bytes,
                          const Reduction& reduction) {
  reduce_to_leaders(in, out, bytes, reduction);
  within_domain_->broadcast(out, bytes, 0);
}

void TwoLevel::reduce_scatter(const std::byte* in, Blocks blocks, std::byte* out,
                              const Reduction& reduction) {
  const std::size_t bytes = extent_of(blocks);
  for (std::size_t start = 0; start < bytes; start += work_area_.size()) {
    const Block window = Block{0, bytes}.piece(start, work_area_.size());
    reduce_to_leaders(in + start, work_area_.data(), window.bytes, reduction);
    const Blocks parts =
        local_blocks([&](int index) { return within(blocks[local_members_[index]], window); });
    const Block mine = parts[here_.index];
    const std::size_t offset = mine.bytes == 0 ? 0 : start + mine.offset - blocks[rank_].offset;
    within_domain_->scatter(work_area_.data(), parts, out + offset, 0);
  }
}

void TwoLevel::all_gather(const std::byte* in, std::byte* out, Blocks blocks) {
  const Blocks own = local_blocks([&](int index) { return blocks[local_members_[index]]; });
  within_domain_->all_gather(in, out, own);
  for (int index = 0; leaders_ && index < max_domain_size_; ++index) {
    for (int domain = 0; domain < layout_.domains(); ++domain) {
      domain_blocks_[domain] =
          index < layout_.domain_size(domain) ? blocks[layout_.members[domain][index]] : Block{};
    }
    leaders_->all_gather(out + domain_blocks_[here_.domain].offset, out, domain_blocks_);
  }
  for (int member = 0; member < size_; ++member) {
    // If any data came from another domain, broadcast the whole buffer. That takes fewer barriers
    // than a broadcast for each block.
    if (layout_.coordinates[member].domain != here_.domain && blocks[member].bytes > 0) {
      return within_domain_->broadcast(out, extent_of(blocks), 0);
    }
  }
}

// A leader does not know the counts of its domain's other members, so every piece is padded to the
// same size.
void TwoLevel::all_to_all(const std::byte* in, Blocks in_blocks, std::byte* out, Blocks out_blocks,
                          std::size_t largest) {
  const std::size_t stride =
      std::min(largest, work_area_.size() / size_ / (1 + 2 * max_domain_size_));
  const std::size_t row_bytes = size_ * stride;
  std::byte* row = work_area_.data();
  std::byte* rows = row + row_bytes;
  const Blocks row_blocks = local_blocks([&](int index) {
    return Block{index * row_bytes, row_bytes};
  });
  for (std::size_t start = 0; start < largest; start += stride) {
    for (int member = 0; member < size_; ++member) {
      const Block piece = in_blocks[member].piece(start, stride);
      add_copy(row + member * stride, in + piece.offset, piece.bytes);
    }
    make_copies();
    within_domain_->gather(row, rows, row_blocks, 0);
    if (leaders_) swap_between_domains(rows, rows + domain_size_ * row_bytes, stride);
    within_domain_->scatter(rows, row_blocks, row, 0);
    for (int member = 0; member < size_; ++member) {
      const Block piece = out_blocks[member].piece(start, stride);
      add_copy(out + piece.offset, row + member * stride, piece.bytes);
    }
    make_copies();
  }
}

// The pieces for each domain are packed together in `spare`, ordered by the receiver's index and
// then by the sender's.
void TwoLevel::swap_between_domains(std::byte* rows, std::byte* spare, std::size_t piece_bytes) {
  std::size_t offset = 0;
  for (int domain = 0; domain < layout_.domains(); ++domain) {
    domain_blocks_[domain] = {offset, piece_bytes * domain_size_ * layout_.domain_size(domain)};
    offset += domain_blocks_[domain].bytes;
  }
  const auto for_each_pair = [&](const auto& visit) {
    for (int index = 0; index < domain_size_; ++index) {
      for (int member = 0; member < size_; ++member) {
        const DomainLayout::Coordinates there = layout_.coordinates[member];
        visit(rows + (index * size_ + member) * piece_bytes,
              spare + domain_blocks_[there.domain].offset, index, there);
      }
    }
    make_copies();
  };
  for_each_pair(
      [&](std::byte* piece, std::byte* packed, int index, DomainLayout::Coordinates there) {
        add_copy(packed + (there.index * domain_size_ + index) * piece_bytes, piece, piece_bytes);
      });
  leaders_->all_to_all(spare, domain_blocks_, spare, domain_blocks_,
                       piece_bytes * max_domain_size_ * max_domain_size_);
  for_each_pair(
      [&](std::byte* piece, std::byte* packed, int index, DomainLayout::Coordinates there) {
        add_copy(piece,
                 packed + (index * layout_.domain_size(there.domain) + there.index) * piece_bytes,
                 piece_bytes);
      });
}

}  // namespace platoon::collectives::gpu
