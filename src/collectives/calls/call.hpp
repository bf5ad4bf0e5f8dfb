#pragma once

// The arguments of one collective, send or receive, and the checks that a rank can make on them
// without asking the others.

#include <cstddef>
#include <vector>

#include <platoon/buffer.hpp>

#include "collectives/calls/signature.hpp"

namespace platoon::collectives {

// A Call owns its lists, so that it can wait in a queue. It does not own the buffers' data.
struct Call {
  CallKind kind = CallKind::barrier;
  Form form = Form::plain;
  ConstBuffer in;
  Buffer out;
  Op op = Op::sum;
  // The root of a collective, or the peer of a send or receive.
  int root = 0;
  // A receive takes the first message with its tag, from `root` or from any rank.
  std::uint32_t tag = 0;
  bool from_any_rank = false;
  // The number of elements for each rank, where `in` or `out` holds a block per rank. The lists are
  // empty if the blocks are equal.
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

// Returns the CUDA stream of a call on GPU buffers.
CudaStream stream_of(const Call& call);

// Checks everything that one rank of a group of `size` can check alone, and throws Error if the
// call is wrong. Returns the signature on which the ranks must then agree.
Signature check(const Call& call, int rank, int size);

}  // namespace platoon::collectives
