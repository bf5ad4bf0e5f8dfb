#include "collectives/nccl/nccl_algorithms.hpp"

#include <algorithm>
#include <map>
#include <optional>

#include "collectives/elements/arithmetic.hpp"

namespace platoon::collectives::nccl {
namespace {

const auto check = Comm::check;

// A reduction in NCCL's terms.
struct NcclReduction {
  Type type;
  Operator op;
  std::size_t element_bytes;
  // Whether NCCL only sums, so that a kernel must divide the average afterwards.
  bool leaves_division;
};

// Returns nothing if NCCL cannot do the reduction. It lacks 16-bit integers, complex products and
// bitwise reductions, and its min and max would hide a NaN.
std::optional<NcclReduction> translate(const Reduction& reduction, int ranks) {
  static const std::map<DataType, Type> types = {
      {DataType::int8, Type::int8},       {DataType::uint8, Type::uint8},
      {DataType::int32, Type::int32},     {DataType::uint32, Type::uint32},
      {DataType::int64, Type::int64},     {DataType::uint64, Type::uint64},
      {DataType::float16, Type::float16}, {DataType::bfloat16, Type::bfloat16},
      {DataType::float32, Type::float32}, {DataType::float64, Type::float64}};
  const auto [type, op] = cuda::Arithmetic(reduction);
  const bool floating = type >= DataType::float16;
  if (!types.contains(type) || is_bitwise(op) || (floating && (op == Op::min || op == Op::max)))
    return std::nullopt;
  const bool averages = floating && reduction.divisor() == ranks;
  const Operator native = averages            ? Operator::average
                          : op == Op::sum     ? Operator::sum
                          : op == Op::product ? Operator::product
                          : op == Op::min     ? Operator::min
                                              : Operator::max;
  return NcclReduction{types.at(type), native, size_of(type), reduction.divides() && !averages};
}

bool are_equal_and_adjacent(Blocks blocks) {
  std::size_t offset = 0;
  return std::all_of(blocks.begin(), blocks.end(), [&](const Block& block) {
    return block.bytes == blocks[0].bytes &&
           block.offset == std::exchange(offset, offset + block.bytes);
  });
}

}  // namespace

NcclAlgorithms::NcclAlgorithms(cuda::Queue& queue, Comm& communicator, int rank, int size,
                               std::span<std::byte> work_area)
    : BlockAlgorithms(queue, rank, size), communicator_(communicator), work_area_(work_area) {}

void NcclAlgorithms::all_reduce(const std::byte* in, std::byte* out, std::size_t bytes,
                                const Reduction& reduction) {
  if (bytes == 0) return;
  const auto native = translate(reduction, size_);
  if (!native) return reduce_by_gathering(in, bytes, {0, bytes}, out, reduction);
  communicator_.submit([&](Handle handle) {
    check(nccl_.AllReduce(in, out, bytes / native->element_bytes, native->type, native->op, handle,
                          queue_.stream()));
  });
  if (native->leaves_division) queue_.reduce(reduction, {&out, 1}, bytes, out);
}

void NcclAlgorithms::reduce_scatter(const std::byte* in, Blocks blocks, std::byte* out,
                                    const Reduction& reduction) {
  if (largest_of(blocks) == 0) return;
  const auto native = translate(reduction, size_);
  if (!native) return reduce_by_gathering(in, extent_of(blocks), blocks[rank_], out, reduction);
  communicator_.submit([&](Handle handle) {
    if (are_equal_and_adjacent(blocks)) {
      return check(nccl_.ReduceScatter(in, out, blocks[0].bytes / native->element_bytes,
                                       native->type, native->op, handle, queue_.stream()));
    }
    for (int root = 0; root < size_; ++root) {
      if (blocks[root].bytes == 0) continue;
      check(nccl_.Reduce(in + blocks[root].offset, root == rank_ ? out : nullptr,
                         blocks[root].bytes / native->element_bytes, native->type, native->op, root,
                         handle, queue_.stream()));
    }
  });
  if (native->leaves_division) queue_.reduce(reduction, {&out, 1}, blocks[rank_].bytes, out);
}

void NcclAlgorithms::reduce_by_gathering(const std::byte* in, std::size_t bytes, Block wanted,
                                         std::byte* out, const Reduction& reduction) {
  const std::size_t stride = part_bytes(work_area_.size(), size_, bytes);
  for (std::size_t start = 0; start < bytes; start += stride) {
    const Block window = Block{0, bytes}.piece(start, stride);
    communicator_.submit([&](Handle handle) {
      check(nccl_.AllGather(in + start, work_area_.data(), window.bytes, Type::uint8, handle,
                            queue_.stream()));
    });
    const Block part = within(wanted, window);
    if (part.bytes == 0) continue;
    queue_.reduce_strided(reduction, work_area_.data() + part.offset, size_, window.bytes,
                          part.bytes, out + (start + part.offset - wanted.offset));
  }
}

void NcclAlgorithms::all_gather(const std::byte* in, std::byte* out, Blocks blocks) {
  if (largest_of(blocks) == 0) return;
  communicator_.submit([&](Handle handle) {
    if (are_equal_and_adjacent(blocks)) {
      return check(nccl_.AllGather(in, out, blocks[0].bytes, Type::uint8, handle, queue_.stream()));
    }
    for (int root = 0; root < size_; ++root) {
      if (blocks[root].bytes == 0) continue;
      std::byte* block = out + blocks[root].offset;
      check(nccl_.Broadcast(root == rank_ ? in : block, block, blocks[root].bytes, Type::uint8,
                            root, handle, queue_.stream()));
    }
  });
}

// A member that works in place must stage what it sends, a piece at a time. The others do not know
// whether it does, and sends must match receives in size, so all members use pieces.
void NcclAlgorithms::all_to_all(const std::byte* in, Blocks in_blocks, std::byte* out,
                                Blocks out_blocks, std::size_t largest) {
  queue_.copy(out + out_blocks[rank_].offset, in + in_blocks[rank_].offset, in_blocks[rank_].bytes);
  const std::size_t stride = part_bytes(work_area_.size(), size_, largest);
  for (std::size_t start = 0; start < largest; start += stride) {
    const auto sent_to = [&](int peer) { return in_blocks[peer].piece(start, stride); };
    const auto staged_for = [&](int peer) { return work_area_.data() + peer * stride; };
    for (int peer = 0; in == out && peer < size_; ++peer) {
      if (peer != rank_) add_copy(staged_for(peer), in + sent_to(peer).offset, sent_to(peer).bytes);
    }
    make_copies();
    communicator_.submit([&](Handle handle) {
      for (int peer = 0; peer < size_; ++peer) {
        const Block sent = sent_to(peer);
        const Block received = out_blocks[peer].piece(start, stride);
        if (peer != rank_ && sent.bytes > 0) {
          check(nccl_.Send(in == out ? staged_for(peer) : in + sent.offset, sent.bytes, Type::uint8,
                           peer, handle, queue_.stream()));
        }
        if (peer != rank_ && received.bytes > 0) {
          check(nccl_.Recv(out + received.offset, received.bytes, Type::uint8, peer, handle,
                           queue_.stream()));
        }
      }
    });
  }
}

}  // namespace platoon::collectives::nccl
