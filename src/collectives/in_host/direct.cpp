#include "collectives/in_host/direct.hpp"

#include <cstdint>

namespace platoon::collectives {
namespace {

// Offsets into the member's heap.
struct Offer {
  std::uint64_t in;
  std::uint64_t out;
  std::uint64_t end;
};

// A result of this size is still in the first-level cache when it is copied to the other members.
constexpr std::size_t kStripeBytes = 4096;

}  // namespace

Direct::Direct(Context& context, Board& board)
    : context_(context), board_(board), inputs_(board.size()), outputs_(board.size()) {}

// Each member alone touches one slice of everyone's buffers, so in place needs no care.
bool Direct::all_reduce(const std::byte* in, std::byte* out, std::size_t bytes,
                        const Reduction& reduction) {
  if (!share(in, bytes, out, bytes)) return false;
  const std::size_t share_bytes = round_up(divide_up(bytes, board_.size()), kCacheLine);
  const Block slice = Block{0, bytes}.piece(board_.rank() * share_bytes, share_bytes);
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

bool Direct::reduce_scatter(const std::byte* in, Blocks blocks, std::byte* out,
                            const Reduction& reduction) {
  if (!share(in, extent_of(blocks), nullptr, 0)) return false;
  const Block mine = blocks[board_.rank()];
  for (const std::byte*& input : inputs_) input += mine.offset;
  reduction(out, inputs_, mine.bytes);
  release();
  return true;
}

bool Direct::all_gather(const std::byte* in, std::byte* out, Blocks blocks) {
  if (!share(in, blocks[board_.rank()].bytes, nullptr, 0)) return false;
  for (int member = 0; member < board_.size(); ++member) {
    copy_bytes(out + blocks[member].offset, inputs_[member], blocks[member].bytes);
  }
  release();
  return true;
}

bool Direct::share(const std::byte* in, std::size_t in_bytes, std::byte* out,
                   std::size_t out_bytes) {
  const auto in_offset = in_bytes == 0 ? 0 : context_.heap.offset_of(in, in_bytes);
  if (!in_offset) return false;
  const auto out_offset = out_bytes == 0 ? 0 : context_.heap.offset_of(out, out_bytes);
  if (!out_offset) return false;

  const Offer mine{*in_offset, *out_offset,
                   std::max(*in_offset + in_bytes, *out_offset + out_bytes)};
  std::memcpy(board_.open(sizeof mine), &mine, sizeof mine);
  board_.post(/*offer=*/true);
  if (board_.await() < board_.size() - 1) return false;

  for (int member = 0; member < board_.size(); ++member) {
    Offer theirs;
    std::memcpy(&theirs, board_.inbox(member), sizeof theirs);
    const bool own = member == board_.rank();
    std::byte* heap = own || theirs.end == 0
                          ? nullptr
                          : context_.heap.map(board_.global_rank(member), theirs.end);
    inputs_[member] = own ? in : heap + theirs.in;
    outputs_[member] = own ? out : heap + theirs.out;
  }
  return true;
}

// Nobody returns while another still uses its buffers.
void Direct::release() {
  board_.open(0);
  board_.post();
  board_.await();
  // A member that gave up in this last wait may have reused its input while it was being read.
  context_.waiter.check_health();
}

}  // namespace platoon::collectives
