#include "collectives/calls/call.hpp"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>

#include <fmt/core.h>
#include <platoon/error.hpp>

#include "collectives/elements/arithmetic.hpp"

namespace platoon::collectives {
namespace {

using CountList = std::vector<std::size_t>;

// This limit lets a count be multiplied by an element's size, and added to offsets, without
// overflow.
constexpr std::size_t kMaxCount = std::size_t{1} << 56;

template <class... Args>
[[noreturn, gnu::cold]] void refuse(fmt::format_string<const Args&...> text, const Args&... args) {
  throw Error(fmt::format(text, args...));
}

std::uintptr_t address_of(const ConstBuffer& buffer) {
  return reinterpret_cast<std::uintptr_t>(buffer.data());
}

void check_buffer(const ConstBuffer& buffer) {
  if (size_of(buffer.type()) == 0) refuse("{} is not a data type", static_cast<int>(buffer.type()));
  if (buffer.count() > kMaxCount) refuse("no buffer can hold {} elements", buffer.count());
  if (buffer.data() == nullptr && buffer.count() > 0) {
    refuse("a buffer of {} elements has a null address", buffer.count());
  }
}

void check_reduction(DataType type, Op op) {
  if (op > Op::bit_xor) refuse("{} is not a reduction", static_cast<int>(op));
  if ((is_complex(type) && (op == Op::min || op == Op::max)) ||
      (type == DataType::boolean && op == Op::average) ||
      (type >= DataType::float16 && is_bitwise(op))) {
    refuse("{} has no {}", name_of(type), name_of(op));
  }
}

// `part` may share memory with `whole` only by starting `offset` elements into it.
void check_pair(const ConstBuffer& part, const ConstBuffer& whole, std::size_t offset) {
  if (part.type() != whole.type()) {
    refuse("one buffer holds {} and the other {}", name_of(part.type()), name_of(whole.type()));
  }
  const std::uintptr_t start = std::max(address_of(part), address_of(whole));
  const std::uintptr_t end =
      std::min(address_of(part) + part.bytes(), address_of(whole) + whole.bytes());
  if (start < end && address_of(part) != address_of(whole) + offset * size_of(part.type())) {
    refuse("input and output overlap; in place, one starts at element {} of the other", offset);
  }
}

void check_same_count(const ConstBuffer& in, const ConstBuffer& out) {
  if (in.count() != out.count()) {
    refuse("the input has {} elements and the output {}", in.count(), out.count());
  }
  check_pair(in, out, 0);
}

std::size_t total_of(const CountList& counts, int size) {
  if (std::ssize(counts) != size) refuse("{} counts were given for {} ranks", counts.size(), size);
  std::size_t total = 0;
  for (const std::size_t count : counts) {
    if (count > kMaxCount - total) refuse("the counts add up to more than a buffer can hold");
    total += count;
  }
  return total;
}

// Checks a gather, scatter, all-gather or reduce-scatter, and adds its counts to the signature.
// `part` is this rank's block. `whole` is the buffer with a block for every rank, or null if this
// rank has no such buffer.
void check_blocks(const ConstBuffer& part, const ConstBuffer* whole, const CountList& counts,
                  int rank, int size, Signature& signature) {
  signature.type = part.type();
  signature.count = part.count();
  std::size_t total = part.count() * size;
  std::size_t offset = part.count() * rank;
  if (!counts.empty()) {
    total = total_of(counts, size);
    offset = std::accumulate(counts.begin(), counts.begin() + rank, std::size_t{0});
    if (counts[rank] != part.count()) {
      refuse("this rank's count is {}, but its buffer has {} elements", counts[rank], part.count());
    }
    if (std::adjacent_find(counts.begin(), counts.end(), std::not_equal_to()) != counts.end()) {
      signature.form = Form::uneven;
      signature.count = total;
      signature.layout = std::accumulate(counts.begin(), counts.end(), std::uint64_t{0}, mix);
    }
  }
  if (whole == nullptr) return;
  if (whole->count() != total) {
    refuse("the blocks of {} ranks have {} elements, but the buffer for them has {}", size, total,
           whole->count());
  }
  check_pair(part, *whole, offset);
}

void check_all_to_all(const Call& call, int size, Signature& signature) {
  if (call.in_counts.empty() && call.out_counts.empty()) {
    check_same_count(call.in, call.out);
    if (call.in.count() % size != 0) {
      refuse("{} elements do not divide among {} ranks; give counts", call.in.count(), size);
    }
    return;
  }
  const std::size_t sent = total_of(call.in_counts, size);
  const std::size_t received = total_of(call.out_counts, size);
  if (sent != call.in.count() || received != call.out.count()) {
    refuse("the counts add up to {} in and {} out, but the buffers have {} and {} elements", sent,
           received, call.in.count(), call.out.count());
  }
  check_pair(call.in, call.out, 0);
  if (sent > 0 && received > 0 && call.in.data() == call.out.data() &&
      call.in_counts != call.out_counts) {
    refuse("in place, the input and output counts must be the same");
  }
  // Each rank has different counts, so they stay out of the signature.
  // Executor::agree_on_uneven_counts compares them when the operation starts.
  signature.form = Form::uneven;
  signature.count = 0;
}

Signature check_single(const Call& call, const ConstBuffer& in, const ConstBuffer& out, int rank,
                       int size) {
  check_buffer(in);
  check_buffer(out);
  Signature signature{.count = in.count(), .kind = call.kind, .type = in.type()};
  if (in.is_on_gpu() || out.is_on_gpu()) signature.memory = MemoryKind::gpu;
  const bool is_root = rank == call.root;
  switch (call.kind) {
    case CallKind::all_reduce:
    case CallKind::reduce:
      if (is_root || call.kind == CallKind::all_reduce) check_same_count(in, out);
      break;
    case CallKind::all_gather:
      check_blocks(in, &out, call.out_counts, rank, size, signature);
      break;
    case CallKind::gather:
      check_blocks(in, is_root ? &out : nullptr, call.out_counts, rank, size, signature);
      break;
    case CallKind::reduce_scatter:
      check_blocks(out, &in, call.in_counts, rank, size, signature);
      break;
    case CallKind::scatter:
      check_blocks(out, is_root ? &in : nullptr, call.in_counts, rank, size, signature);
      break;
    case CallKind::all_to_all:
      check_all_to_all(call, size, signature);
      break;
    default:
      break;
  }
  if (reduces(call.kind)) check_reduction(signature.type, call.op);
  return signature;
}

Signature check_grouped(const Call& call, int rank, int size) {
  if (call.inputs.size() != call.outputs.size()) {
    refuse("there are {} inputs and {} outputs", call.inputs.size(), call.outputs.size());
  }
  Signature signature{.kind = call.kind, .form = Form::grouped};
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    const Signature one = check_single(call, call.inputs[i], call.outputs[i], rank, size);
    signature.count += one.count;
    signature.memory = std::max(signature.memory, one.memory);
    signature.layout = mix(signature.layout, one.count << 4 | static_cast<std::uint64_t>(one.type));
  }
  return signature;
}

void check_gpu_buffers(const Call& call) {
  for_each_buffer(call, [stream = stream_of(call)](const ConstBuffer& buffer) {
    if (!buffer.is_on_gpu()) {
      if (buffer.count() > 0) refuse("some of its buffers are on the GPU and some in host memory");
      return;
    }
    if (buffer.stream() != stream) refuse("its buffers name different streams");
    const std::size_t alignment = size_of(buffer.type()) / (is_complex(buffer.type()) ? 2 : 1);
    if (address_of(buffer) % alignment != 0) {
      refuse("a GPU buffer of {} must start at a multiple of {} bytes", name_of(buffer.type()),
             alignment);
    }
  });
}

}  // namespace

CudaStream stream_of(const Call& call) {
  CudaStream stream = nullptr;
  for_each_buffer(call, [&](const ConstBuffer& buffer) {
    if (buffer.is_on_gpu()) stream = buffer.stream();
  });
  return stream;
}

Signature check(const Call& call, int rank, int size) {
  if (call.root < 0 || call.root >= size) {
    refuse("there is no rank {} in a group of {}", call.root, size);
  }
  Signature signature = call.form == Form::grouped
                            ? check_grouped(call, rank, size)
                            : check_single(call, call.in, call.out, rank, size);
  if (signature.memory == MemoryKind::gpu) check_gpu_buffers(call);
  signature.op = call.op;
  if (has_root(call.kind)) signature.root = call.root;
  if (is_transfer(call.kind)) signature.layout = call.tag;
  return signature;
}

}  // namespace platoon::collectives
