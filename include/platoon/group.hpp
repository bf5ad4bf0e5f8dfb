#pragma once

// A group of workers and its operations: the collectives, send and receive.

#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>

#include <platoon/buffer.hpp>
#include <platoon/error.hpp>
#include <platoon/handle.hpp>

namespace platoon {

class Group;

// How many elements belong to each rank, whose blocks lie end to end. Empty means equal blocks.
using Counts = std::span<const std::size_t>;

// The operations of a group. They block if Result is void, and are asynchronous if it is Handle.
//
// Every rank must make the same collective calls in the same order. Ranks that disagree on the
// operation, count, type, reduction or root get an Error, and after any Error every later call
// throws too.
//
// `in` and `out` must either not overlap, or be in place. In place means that they are the same
// buffer or, where one of them holds a block per rank, that the other is this rank's block of it.
//
// On GPU buffers, a collective starts after the work already in their stream. The blocking form
// returns at once and makes that stream wait, so a later call throws its Error.
template <class Result>
class PLATOON_API Operations {
  // In is a ConstBuffer and Out is a Buffer. The asynchronous forms refuse temporary arrays.
  using In = std::conditional_t<std::is_void_v<Result>, ConstBuffer, detail::Lasting<ConstBuffer>>;
  using Out = std::conditional_t<std::is_void_v<Result>, Buffer, detail::Lasting<Buffer>>;

 public:
  Result barrier();
  Result broadcast(Out buffer, int root);
  Result all_reduce(Out buffer, Op op);
  Result all_reduce(In in, Out out, Op op);
  Result all_gather(In in, Out out, Counts counts = {});
  Result reduce_scatter(In in, Out out, Op op, Counts counts = {});
  Result all_to_all(In in, Out out, Counts in_counts = {}, Counts out_counts = {});

  // Ranks other than the root may leave `out` empty in reduce and gather, and `in` in scatter.
  Result reduce(In in, Out out, Op op, int root);
  Result gather(In in, Out out, int root, Counts counts = {});
  Result scatter(In in, Out out, int root, Counts counts = {});

  // One operation on many buffers, of any sizes and types. Small ones travel together.
  Result grouped_broadcast(std::span<const Buffer> buffers, int root);
  Result grouped_all_reduce(std::span<const Buffer> buffers, Op op);
  Result grouped_all_reduce(std::span<const ConstBuffer> in, std::span<const Buffer> out, Op op);
  Result grouped_all_gather(std::span<const ConstBuffer> in, std::span<const Buffer> out);
  Result grouped_reduce_scatter(std::span<const ConstBuffer> in, std::span<const Buffer> out,
                                Op op);

  // Messages from one rank to another arrive in order, and must match in count and type.
  // A send may wait for its receive, so two ranks that swap data start one side asynchronously.
  Result send(In buffer, int destination);
  Result receive(Out buffer, int source);

 private:
  friend Group;
  friend detail::Access;
  PLATOON_INTERNAL explicit Operations(std::shared_ptr<collectives::Communicator> communicator);

  std::shared_ptr<collectives::Communicator> communicator_;
};

extern template class Operations<void>;
extern template class Operations<Handle>;

// A set of workers that run collectives together. Copies refer to the same group. Any thread may
// call it.
class PLATOON_API Group : public Operations<void> {
 public:
  int rank() const;
  int size() const;

  // The same operations, started in the background: `Handle h = group.async().barrier()`.
  Operations<Handle> async();

  // Divides the group; all its ranks must call this. Ranks that give the same color form a new
  // group, ordered by key and then by rank.
  Group split(int color, int key = 0);

 private:
  friend detail::Access;
  PLATOON_INTERNAL explicit Group(std::shared_ptr<collectives::Communicator> communicator);
};

}  // namespace platoon
