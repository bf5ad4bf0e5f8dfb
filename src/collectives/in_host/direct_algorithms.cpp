#include "collectives/in_host/direct_algorithms.hpp"

#include <cstdint>

namespace platoon::collectives {
namespace {

// The content of an offer: where the buffers start and end in the member's shm::Heap.
struct BufferOffsets {
  std::uint64_t in;
  std::uint64_t out;
  std::uint64_t end;
};

// A result of this size is still in the first-level cache when it is copied to the other members.
constexpr std::size_t kStripeBytes = 4096;

}  // namespace

DirectAlgorithms::DirectAlgorithms(EngineContext& context, SlotExchange& slots)
    : context_(context), slots_(slots), inputs_(slots.size()), outputs_(slots.size()) {}

// Each member reduces one slice of everyone's input into everyone's output. No other member touches
// that slice, so this is safe in place.
bool DirectAlgorithms::all_reduce(const std::byte* in, std::byte* out, std::size_t bytes,
                                  const Reduction& reduction) {
  if (!share(in, bytes, out, bytes)) return false;
  const std::size_t share_bytes = round_up(divide_up(bytes, slots_.size()), kCacheLine);
  const Block slice = Block{0, bytes}.piece(slots_.rank() * share_bytes, share_bytes);
  for (const std::byte*& input : inputs_) input += slice.offset;
  for (std::size_t done = 0; done < slice.bytes; done += kStripeBytes) {
    const Block stripe = slice.piece(done, kStripeBytes);
    reduction(out + stripe.offset, inputs_, stripe.bytes);
    for (std::byte* output : outputs_) {
      copy_bytes(output + stripe.offset, out + stripe.offset, stripe.bytes);
    }
    for (const std::byte*& input : inputs_) input += stripe.bytes;
  }
  release();
  return true;
}

bool DirectAlgorithms::reduce_scatter(const std::byte* in, Blocks blocks, std::byte* out,
                                      const Reduction& reduction) {
  if (!share(in, extent_of(blocks), nullptr, 0)) return false;
  const Block mine = blocks[slots_.rank()];
  for (const std::byte*& input : inputs_) input += mine.offset;
  reduction(out, inputs_, mine.bytes);
  release();
  return true;
}

bool DirectAlgorithms::all_gather(const std::byte* in, std::byte* out, Blocks blocks) {
  if (!share(in, blocks[slots_.rank()].bytes, nullptr, 0)) return false;
  for (int member = 0; member < slots_.size(); ++member) {
    copy_bytes(out + blocks[member].offset, inputs_[member], blocks[member].bytes);
  }
  release();
  return true;
}

bool DirectAlgorithms::share(const std::byte* in, std::size_t in_bytes, std::byte* out,
                             std::size_t out_bytes) {
  const auto in_offset = in_bytes == 0 ? 0 : context_.heap.offset_of(in, in_bytes);
  if (!in_offset) return false;
  const auto out_offset = out_bytes == 0 ? 0 : context_.heap.offset_of(out, out_bytes);
  if (!out_offset) return false;

  const BufferOffsets mine{*in_offset, *out_offset,
                           std::max(*in_offset + in_bytes, *out_offset + out_bytes)};
  std::memcpy(slots_.open(sizeof mine), &mine, sizeof mine);
  slots_.post(/*offer=*/true);
  if (slots_.await() < slots_.size() - 1) return false;

  for (int member = 0; member < slots_.size(); ++member) {
    BufferOffsets theirs;
    std::memcpy(&theirs, slots_.inbox(member), sizeof theirs);
    const bool own = member == slots_.rank();
    std::byte* heap = own || theirs.end == 0
                          ? nullptr
                          : context_.heap.map(slots_.global_rank(member), theirs.end);
    inputs_[member] = own ? in : heap + theirs.in;
    outputs_[member] = own ? out : heap + theirs.out;
  }
  return true;
}

// A barrier, so that no member returns while another still uses its buffers.
void DirectAlgorithms::release() {
  slots_.open(0);
  slots_.post();
  slots_.await();
  // A member that failed during this wait has returned early, and may have changed its input while
  // others were reading it.
  context_.waiter.check_health();
}

}  // namespace platoon::collectives
