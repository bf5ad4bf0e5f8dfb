#include "collectives/calls/dispatch.hpp"

namespace platoon::collectives {
namespace {

// Without counts, every block has `count` elements.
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

Dispatch::Dispatch(Algorithms& algorithms, std::span<std::byte> fusion_room, int rank, int size)
    : algorithms_(algorithms),
      size_(size),
      fusion_(algorithms, fusion_room, rank, size),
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
    case Kind::broadcast:
      return algorithms_.broadcast(to, out.bytes(), call.root);
    case Kind::all_reduce:
      return algorithms_.all_reduce(from, to, in.bytes(), reduction());
    case Kind::reduce:
      return algorithms_.reduce(from, to, in.bytes(), reduction(), call.root);
    case Kind::all_gather:
      return algorithms_.all_gather(from, to, gathered());
    case Kind::gather:
      return algorithms_.gather(from, to, gathered(), call.root);
    case Kind::reduce_scatter:
      return algorithms_.reduce_scatter(from, scattered(), to, reduction());
    case Kind::scatter:
      return algorithms_.scatter(from, scattered(), to, call.root);
    case Kind::all_to_all: {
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
