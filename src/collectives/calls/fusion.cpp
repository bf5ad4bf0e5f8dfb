#include "collectives/calls/fusion.hpp"

#include <algorithm>
#include <numeric>

namespace platoon::collectives {
namespace {

// A buffer above this share of the capacity gains less from company than packing it costs.
constexpr std::size_t kLargestShare = 8;

// The smaller side of a pair is one block; the other is one block too, or one for each rank.
std::size_t block_bytes_of(const Call& call, std::size_t index) {
  return std::min(call.inputs[index].bytes(), call.outputs[index].bytes());
}

}  // namespace

Fusion::Fusion(Algorithms& algorithms, std::span<std::byte> room, int rank, int size)
    : algorithms_(algorithms), packed_(room), rank_(rank), size_(size) {}

void Fusion::run(const Call& call, const Run& run_plain) {
  const auto type_of = [&](std::size_t index) { return call.inputs[index].type(); };
  order_.resize(call.inputs.size());
  std::iota(order_.begin(), order_.end(), 0);
  std::stable_sort(order_.begin(), order_.end(),
                   [&](std::size_t a, std::size_t b) { return type_of(a) < type_of(b); });

  const bool per_rank = call.kind == Kind::all_gather || call.kind == Kind::reduce_scatter;
  const std::size_t room = per_rank ? packed_.size() / size_ : packed_.size();
  std::size_t used = 0;
  batch_.clear();
  for (const std::size_t index : order_) {
    const std::size_t bytes = block_bytes_of(call, index);
    if (bytes > room / kLargestShare) {
      run_plain(call.inputs[index], call.outputs[index]);
      continue;
    }
    if (!batch_.empty() && (used + bytes > room || type_of(index) != type_of(batch_.front()))) {
      run_batch(call, std::exchange(used, 0), run_plain);
    }
    batch_.push_back(index);
    used += bytes;
  }
  if (!batch_.empty()) run_batch(call, used, run_plain);
}

// Block b of the packed buffer is block b of every buffer in the batch, and the call is in place.
void Fusion::run_batch(const Call& call, std::size_t block_bytes, const Run& run_plain) {
  const std::size_t in_blocks = call.kind == Kind::reduce_scatter ? size_ : 1;
  const std::size_t out_blocks = call.kind == Kind::all_gather ? size_ : 1;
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
  const bool broadcasts = call.kind == Kind::broadcast;
  const bool is_root = static_cast<std::size_t>(call.root) == rank_;

  if (!broadcasts || is_root) {
    copy_parts(in, in_blocks, [&](auto index, auto offset, std::byte* packed, auto bytes) {
      return Copy{packed, static_cast<const std::byte*>(call.inputs[index].data()) + offset, bytes};
    });
  }
  const DataType type = call.inputs[batch_.front()].type();
  const std::size_t count = block_bytes / size_of(type);
  run_plain({in, count * in_blocks, type}, {out, count * out_blocks, type});
  if (!broadcasts || !is_root) {
    copy_parts(out, out_blocks, [&](auto index, auto offset, std::byte* packed, auto bytes) {
      return Copy{static_cast<std::byte*>(call.outputs[index].data()) + offset, packed, bytes};
    });
  }
  batch_.clear();
}

}  // namespace platoon::collectives
