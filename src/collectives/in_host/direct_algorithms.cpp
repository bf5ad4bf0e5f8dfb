#include "collectives/in_host/direct_algorithms.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <cstdint>
#include <random>

#include <platoon/error.hpp>

namespace platoon::collectives {
namespace {

// Where the buffers start and end in the member's shm::Heap. For an ordinary input, `in` is its
// address instead.
struct BufferOffer {
  std::uint64_t in;
  std::uint64_t out;
  std::uint64_t end;
  bool is_ordinary;
};

// Workers in different containers number processes differently, so a process id counts only if the
// token is found there.
struct ProcessProof {
  pid_t process;
  std::uint64_t token;
  const std::byte* token_address;
};

// A result of this size is still in the first-level cache when it is copied to the other members.
constexpr std::size_t kStripeBytes = 4096;

bool read_process(pid_t process, void* to, const std::byte* from, std::size_t bytes) {
  const iovec local{to, bytes};
  const iovec remote{const_cast<std::byte*>(from), bytes};
  return ::process_vm_readv(process, &local, 1, &remote, 1, 0) == static_cast<ssize_t>(bytes);
}

template <class Message>
void post(SlotExchange& slots, const Message& message, bool offer = false) {
  std::memcpy(slots.open(sizeof message), &message, sizeof message);
  slots.post(offer);
}

template <class Message>
Message posted_by(const SlotExchange& slots, int member) {
  Message message;
  std::memcpy(&message, slots.inbox(member), sizeof message);
  return message;
}

}  // namespace

DirectAlgorithms::DirectAlgorithms(EngineContext& context, SlotExchange& slots)
    : context_(context),
      slots_(slots),
      inputs_(slots.size()),
      outputs_(slots.size()),
      is_unmapped_(slots.size()) {}

// Each member reduces one slice of everyone's input into everyone's output. No other member touches
// that slice, so this is safe in place.
bool DirectAlgorithms::all_reduce(const std::byte* in, std::byte* out, std::size_t bytes,
                                  const Reduction& reduction) {
  if (!share(in, bytes, out, bytes, false)) return false;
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
  return release();
}

bool DirectAlgorithms::reduce_scatter(const std::byte* in, Blocks blocks, std::byte* out,
                                      const Reduction& reduction) {
  if (!share(in, extent_of(blocks), nullptr, 0, false)) return false;
  const Block mine = blocks[slots_.rank()];
  for (const std::byte*& input : inputs_) input += mine.offset;
  reduction(out, inputs_, mine.bytes);
  return release();
}

// Staging adds one copy to the one for each member, which matters only if they are two.
bool DirectAlgorithms::all_gather(const std::byte* in, std::byte* out, Blocks blocks) {
  const int self = slots_.rank();
  const bool ordinary_too = slots_.size() == 2 && suits_kernel_copy(largest_of(blocks));
  if (!share(in, blocks[self].bytes, nullptr, 0, ordinary_too)) return false;
  bool succeeded = true;
  for (int step = 0; step < slots_.size(); ++step) {
    const int member = (self + step) % slots_.size();
    succeeded &= read_input(member, {0, blocks[member].bytes}, out + blocks[member].offset);
  }
  return release(succeeded);
}

// A member does not know where its block lies in another's input, so each posts its layout.
bool DirectAlgorithms::all_to_all(const std::byte* in, Blocks in_blocks, std::byte* out,
                                  Blocks out_blocks, std::size_t largest) {
  // With fresh data, the gain starts at twice the size at which an all-gather's does.
  const bool ordinary_too =
      largest >= 2 * context_.tuning.kernel_copy_bytes && suits_kernel_copy(largest);
  if (in == out || !share(in, extent_of(in_blocks), nullptr, 0, ordinary_too)) return false;
  std::memcpy(slots_.open(in_blocks.size_bytes()), in_blocks.data(), in_blocks.size_bytes());
  slots_.post();
  const int self = slots_.rank();
  bool succeeded = read_input(self, in_blocks[self], out + out_blocks[self].offset);
  slots_.await();
  for (int step = 1; step < slots_.size(); ++step) {
    const int member = (self + step) % slots_.size();
    Block mine;
    std::memcpy(&mine, slots_.inbox(member) + self * sizeof mine, sizeof mine);
    succeeded &= read_input(member, mine, out + out_blocks[member].offset);
  }
  return release(succeeded);
}

// The kernel has no streaming stores, so staging is faster again for a result beyond the cache.
bool DirectAlgorithms::suits_kernel_copy(std::size_t block_bytes) const {
  return kernel_may_copy_ && block_bytes >= context_.tuning.kernel_copy_bytes &&
         block_bytes * slots_.size() <= context_.tuning.uncached_bytes;
}

bool DirectAlgorithms::share(const std::byte* in, std::size_t in_bytes, std::byte* out,
                             std::size_t out_bytes, bool ordinary_too) {
  const auto in_offset = in_bytes == 0 ? 0 : context_.heap.offset_of(in, in_bytes);
  if (!in_offset && !ordinary_too) return false;
  const auto out_offset = out_bytes == 0 ? 0 : context_.heap.offset_of(out, out_bytes);
  if (!out_offset) return false;

  const BufferOffer mine =
      in_offset ? BufferOffer{*in_offset, *out_offset,
                              std::max(*in_offset + in_bytes, *out_offset + out_bytes), false}
                : BufferOffer{reinterpret_cast<std::uintptr_t>(in), 0, 0, true};
  post(slots_, mine, /*offer=*/true);
  if (slots_.await() < slots_.size() - 1) return false;

  bool any_is_ordinary = false;
  for (int member = 0; member < slots_.size(); ++member) {
    const auto theirs = posted_by<BufferOffer>(slots_, member);
    const bool own = member == slots_.rank();
    std::byte* heap = own || theirs.end == 0
                          ? nullptr
                          : context_.heap.map(slots_.global_rank(member), theirs.end);
    any_is_ordinary |= theirs.is_ordinary;
    is_unmapped_[member] = theirs.is_ordinary && !own;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto* address = reinterpret_cast<const std::byte*>(theirs.in);
    inputs_[member] = own ? in : theirs.is_ordinary ? address : heap + theirs.in;
    outputs_[member] = own ? out : heap + theirs.out;
  }
  return !any_is_ordinary || !processes_.empty() || find_processes();
}

// Fails where the kernel lets no worker read another, as under Yama or in separate containers.
bool DirectAlgorithms::find_processes() {
  std::random_device random;
  const std::uint64_t token = std::uniform_int_distribution<std::uint64_t>()(random);
  post(slots_, ProcessProof{::getpid(), token, reinterpret_cast<const std::byte*>(&token)});
  slots_.await();
  bool succeeded = true;
  for (int member = 0; member < slots_.size(); ++member) {
    const auto proof = posted_by<ProcessProof>(slots_, member);
    std::uint64_t found = 0;
    succeeded &= read_process(proof.process, &found, proof.token_address, sizeof found) &&
                 found == proof.token;
    processes_.push_back(proof.process);
  }
  return release(succeeded);
}

// The kernel refuses memory that belongs to a driver, and that of a process which has ended.
bool DirectAlgorithms::read_input(int member, Block block, std::byte* to) const {
  const std::byte* from = inputs_[member] + block.offset;
  if (is_unmapped_[member]) return read_process(processes_[member], to, from, block.bytes);
  copy_bytes(to, from, block.bytes);
  return true;
}

// A barrier, so that no member returns while another still uses its buffers.
bool DirectAlgorithms::release(bool succeeded) {
  post(slots_, succeeded);
  slots_.await();
  // A member that failed during this wait has returned early, and may have changed its input while
  // others were reading it.
  context_.waiter.check_health();
  for (int member = 0; member < slots_.size(); ++member)
    succeeded &= posted_by<bool>(slots_, member);
  kernel_may_copy_ &= succeeded;
  return succeeded;
}

}  // namespace platoon::collectives
