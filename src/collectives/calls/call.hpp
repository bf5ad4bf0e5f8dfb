#pragma once

#include <cstddef>
#include <vector>

#include <platoon/buffer.hpp>

#include "collectives/calls/signature.hpp"

namespace platoon::collectives {

// The arguments of one operation. It owns its lists, so that it can wait in a queue.
struct Call {
  CallKind kind = CallKind::barrier;
  Form form = Form::plain;
  ConstBuffer in;
  Buffer out;
  Op op = Op::sum;
  // For send and receive, the peer.
  int root = 0;
  // A receive takes the first message with its tag, from `root` or from any rank.
  std::uint32_t tag = 0;
  bool from_any_rank = false;
  // Elements per rank of whichever side holds a block per rank; empty where they are equal.
  std::vector<std::size_t> in_counts;
  std::vector<std::size_t> out_counts;
  // A grouped call has these in place of `in` and `out`.
  std::vector<ConstBuffer> inputs;
  std::vector<Buffer> outputs;
};

template <class Function>
void for_each_buffer(const Call& call, const Function& visit) {
  visit(call.in);
  visit(call.out);
  for (const ConstBuffer& buffer : call.inputs) visit(buffer);
  for (const ConstBuffer& buffer : call.outputs) visit(buffer);
}

// Of a call on GPU buffers.
CudaStream stream_of(const Call& call);

// Checks all that one rank of a group of `size` can check alone, and returns what the ranks must
// then agree on. Throws Error.
Signature check(const Call& call, int rank, int size);

}  // namespace platoon::collectives
