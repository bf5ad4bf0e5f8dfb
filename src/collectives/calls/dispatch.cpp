#include "collectives/calls/dispatch.hpp"

#include <algorithm>
#include <numeric>

namespace platoon::collectives {
namespace {

// A buffer larger than 1/kLargestShare of the fusion buffer is sent alone, because copying it would
// cost more than fusing saves.
constexpr std::size_t kLargestShare = 8;

// Returns the size of one block of an input and output pair. The smaller buffer of the pair is
// always one block; the other may have a block for each rank.
std::size_t block_bytes_of(const Call& call, std::size_t index) {
  return std::min(call.inputs[index].bytes(), call.outputs[index].bytes());
}

// Lays the members' blocks end to end. If `counts` is empty, every block has `count` elements.
Blocks lay_out(std::vector<Block>& blocks, const std::vector<std::size_t>& counts,
               std::size_t count, DataType type) {
  std::size_t offset = 0;
  for (std::size_t member = 0; member < blocks.size(); ++member) {
    blocks[member] = {offset, (counts.empty() ? count : counts[member]) * size_of(type)};
    offset += blocks[member].bytes;
  }
  return blocks;
}

}  // namespace

Fusion::Fusion(Algorithms& algorithms, std::span<std::byte> buffer, int rank, int size)
    : algorithms_(algorithms), packed_(buffer), rank_(rank), size_(size) {}

void Fusion::run(const Call& call, const RunPlain& run_plain) {
  const auto type_of = [&](std::size_t index) { return call.inputs[index].type(); };
  order_.resize(call.inputs.size());
  std::iota(order_.begin(), order_.end(), 0);
  std::stable_sort(order_.begin(), order_.end(),
                   [&](std::size_t a, std::size_t b) { return type_of(a) < type_of(b); });

  const bool per_rank = call.kind == CallKind::all_gather || call.kind == CallKind::reduce_scatter;
  const std::size_t capacity = per_rank ? packed_.size() / size_ : packed_.size();
  std::size_t used = 0;
  batch_.clear();
  for (const std::size_t index : order_) {
    const std::size_t bytes = block_bytes_of(call, index);
    if (bytes > capacity / kLargestShare) {
      run_plain(call.inputs[index], call.outputs[index]);
      continue;
    }
    if (!batch_.empty() && (used + bytes > capacity || type_of(index) != type_of(batch_.front()))) {
      run_batch(call, std::exchange(used, 0), run_plain);
    }
    batch_.push_back(index);
    used += bytes;
  }
  if (!batch_.empty()) run_batch(call, used, run_plain);
}

// Packs the batch, runs one call in place on the packed buffer, and unpacks the result. Block b of
// the packed buffer holds block b of every buffer in the batch.
void Fusion::run_batch(const Call& call, std::size_t block_bytes, const RunPlain& run_plain) {
  const std::size_t in_blocks = call.kind == CallKind::reduce_scatter ? size_ : 1;
  const std::size_t out_blocks = call.kind == CallKind::all_gather ? size_ : 1;
  std::byte* in = packed_.data() + (out_blocks > 1 ? rank_ * block_bytes : 0);
  std::byte* out = packed_.data() + (in_blocks > 1 ? rank_ * block_bytes : 0);
  const auto copy_parts = [&](std::byte* packed, std::size_t blocks, const auto& copy) {
    copies_.clear();
    for (std::size_t block = 0; block < blocks; ++block) {
      for (const std::size_t index : batch_) {
        const std::size_t bytes = block_bytes_of(call, index);
        copies_.push_back(copy(index, block * bytes, packed, bytes));
        packed += bytes;
      }
    }
    algorithms_.copy(copies_);
  };
  const bool broadcasts = call.kind == CallKind::broadcast;
  const bool is_root = static_cast<std::size_t>(call.root) == rank_;

  if (!broadcasts || is_root) {
    copy_parts(in, in_blocks, [&](auto index, auto offset, std::byte* packed, auto bytes) {
      return CopyRegion{packed, static_cast<const std::byte*>(call.inputs[index].data()) + offset,
                        bytes};
    });
  }
  const DataType type = call.inputs[batch_.front()].type();
  const std::size_t count = block_bytes / size_of(type);
  run_plain({in, count * in_blocks, type}, {out, count * out_blocks, type});
  if (!broadcasts || !is_root) {
    copy_parts(out, out_blocks, [&](auto index, auto offset, std::byte* packed, auto bytes) {
      return CopyRegion{static_cast<std::byte*>(call.outputs[index].data()) + offset, packed,
                        bytes};
    });
  }
  batch_.clear();
}

Dispatch::Dispatch(Algorithms& algorithms, std::span<std::byte> fusion_buffer, int rank, int size)
    : algorithms_(algorithms),
      size_(size),
      fusion_(algorithms, fusion_buffer, rank, size),
      in_blocks_(size),
      out_blocks_(size) {}

void Dispatch::run(const Call& call, std::size_t largest_count) {
  if (call.form != Form::grouped) return run_plain(call, call.in, call.out, largest_count);
  if (call.inputs.empty()) return algorithms_.barrier();
  fusion_.run(call, [&](const ConstBuffer& in, const Buffer& out) { run_plain(call, in, out, 0); });
}

void Dispatch::run_plain(const Call& call, const ConstBuffer& in, const Buffer& out,
                         std::size_t largest_count) {
  const auto* from = static_cast<const std::byte*>(in.data());
  auto* to = static_cast<std::byte*>(out.data());
  const auto reduction = [&] { return Reduction(in.type(), call.op, size_); };
  const auto gathered = [&] {
    return lay_out(out_blocks_, call.out_counts, in.count(), in.type());
  };
  const auto scattered = [&] {
    return lay_out(in_blocks_, call.in_counts, out.count(), out.type());
  };
  switch (call.kind) {
    case CallKind::broadcast:
      return algorithms_.broadcast(to, out.bytes(), call.root);
    case CallKind::all_reduce:
      return algorithms_.all_reduce(from, to, in.bytes(), reduction());
    case CallKind::reduce:
      return algorithms_.reduce(from, to, in.bytes(), reduction(), call.root);
    case CallKind::all_gather:
      return algorithms_.all_gather(from, to, gathered());
    case CallKind::gather:
      return algorithms_.gather(from, to, gathered(), call.root);
    case CallKind::reduce_scatter:
      return algorithms_.reduce_scatter(from, scattered(), to, reduction());
    case CallKind::scatter:
      return algorithms_.scatter(from, scattered(), to, call.root);
    case CallKind::all_to_all: {
      const std::size_t largest = call.in_counts.empty() ? in.count() / size_ : largest_count;
      return algorithms_.all_to_all(from, lay_out(in_blocks_, call.in_counts, largest, in.type()),
                                    to, lay_out(out_blocks_, call.out_counts, largest, in.type()),
                                    largest * size_of(in.type()));
    }
    default:
      return algorithms_.barrier();
  }
}

}  // namespace platoon::collectives
