// Implements the public Group, Operations and Handle. Each operation builds a Call and hands it to
// the group's Communicator.

#include <exception>
#include <type_traits>

#include <platoon/group.hpp>
#include <platoon/handle.hpp>

#include "collectives/access.hpp"

namespace platoon {

using collectives::Call;
using collectives::CallKind;
using collectives::Form;

struct Handle::State {
  std::shared_ptr<collectives::Engine> engine;
  std::shared_ptr<collectives::Task> task;
  int exceptions_at_start = std::uncaught_exceptions();
};

Handle::Handle() noexcept = default;
Handle::Handle(std::unique_ptr<State> state) noexcept : state_(std::move(state)) {}
Handle::Handle(Handle&& other) noexcept = default;
Handle& Handle::operator=(Handle&& other) noexcept = default;

Handle::~Handle() {
  if (state_ && std::uncaught_exceptions() > state_->exceptions_at_start) {
    state_->engine->cancel(*state_->task, "threw an exception while an operation was unfinished");
  }
}

void Handle::wait() {
  if (state_) state_->engine->wait(*state_->task);
}

bool Handle::wait_for(std::chrono::nanoseconds timeout) {
  return !state_ || state_->engine->wait(*state_->task, collectives::deadline_after(timeout));
}

Handle detail::Access::start(collectives::Communicator& communicator, Call&& call) {
  return Handle(std::make_unique<Handle::State>(
      Handle::State{communicator.engine(), communicator.start(std::move(call))}));
}

int detail::Access::source_of(const Handle& receive) {
  return collectives::index_of(receive.state_->task->peer,
                               receive.state_->engine->context().rank_map.participants());
}

namespace {

template <class Result>
Result submit(collectives::Communicator& communicator, Call&& call) {
  if constexpr (std::is_void_v<Result>) {
    communicator.run(call);
  } else {
    return detail::Access::start(communicator, std::move(call));
  }
}

template <class Input>
Call grouped(CallKind kind, std::span<const Input> in, std::span<const Buffer> out, Op op = Op::sum,
             int root = 0) {
  return {.kind = kind,
          .form = Form::grouped,
          .op = op,
          .root = root,
          .inputs = {in.begin(), in.end()},
          .outputs = {out.begin(), out.end()}};
}

std::vector<std::size_t> copy(Counts counts) { return {counts.begin(), counts.end()}; }

}  // namespace

template <class Result>
Operations<Result>::Operations(std::shared_ptr<collectives::Communicator> communicator)
    : communicator_(std::move(communicator)) {}

template <class Result>
Result Operations<Result>::barrier() {
  return submit<Result>(*communicator_, {.kind = CallKind::barrier});
}

template <class Result>
Result Operations<Result>::broadcast(Out buffer, int root) {
  return submit<Result>(*communicator_,
                        {.kind = CallKind::broadcast, .in = buffer, .out = buffer, .root = root});
}

template <class Result>
Result Operations<Result>::all_reduce(Out buffer, Op op) {
  return all_reduce(buffer, buffer, op);
}

template <class Result>
Result Operations<Result>::all_reduce(In in, Out out, Op op) {
  return submit<Result>(*communicator_,
                        {.kind = CallKind::all_reduce, .in = in, .out = out, .op = op});
}

template <class Result>
Result Operations<Result>::all_gather(In in, Out out, Counts counts) {
  return submit<Result>(
      *communicator_,
      {.kind = CallKind::all_gather, .in = in, .out = out, .out_counts = copy(counts)});
}

template <class Result>
Result Operations<Result>::reduce_scatter(In in, Out out, Op op, Counts counts) {
  return submit<Result>(*communicator_, {.kind = CallKind::reduce_scatter,
                                         .in = in,
                                         .out = out,
                                         .op = op,
                                         .in_counts = copy(counts)});
}

template <class Result>
Result Operations<Result>::all_to_all(In in, Out out, Counts in_counts, Counts out_counts) {
  return submit<Result>(*communicator_, {.kind = CallKind::all_to_all,
                                         .in = in,
                                         .out = out,
                                         .in_counts = copy(in_counts),
                                         .out_counts = copy(out_counts)});
}

template <class Result>
Result Operations<Result>::reduce(In in, Out out, Op op, int root) {
  return submit<Result>(*communicator_,
                        {.kind = CallKind::reduce, .in = in, .out = out, .op = op, .root = root});
}

template <class Result>
Result Operations<Result>::gather(In in, Out out, int root, Counts counts) {
  return submit<Result>(
      *communicator_,
      {.kind = CallKind::gather, .in = in, .out = out, .root = root, .out_counts = copy(counts)});
}

template <class Result>
Result Operations<Result>::scatter(In in, Out out, int root, Counts counts) {
  return submit<Result>(
      *communicator_,
      {.kind = CallKind::scatter, .in = in, .out = out, .root = root, .in_counts = copy(counts)});
}

template <class Result>
Result Operations<Result>::grouped_broadcast(std::span<const Buffer> buffers, int root) {
  return submit<Result>(*communicator_,
                        grouped(CallKind::broadcast, buffers, buffers, Op::sum, root));
}

template <class Result>
Result Operations<Result>::grouped_all_reduce(std::span<const Buffer> buffers, Op op) {
  return submit<Result>(*communicator_, grouped(CallKind::all_reduce, buffers, buffers, op));
}

template <class Result>
Result Operations<Result>::grouped_all_reduce(std::span<const ConstBuffer> in,
                                              std::span<const Buffer> out, Op op) {
  return submit<Result>(*communicator_, grouped(CallKind::all_reduce, in, out, op));
}

template <class Result>
Result Operations<Result>::grouped_all_gather(std::span<const ConstBuffer> in,
                                              std::span<const Buffer> out) {
  return submit<Result>(*communicator_, grouped(CallKind::all_gather, in, out));
}

template <class Result>
Result Operations<Result>::grouped_reduce_scatter(std::span<const ConstBuffer> in,
                                                  std::span<const Buffer> out, Op op) {
  return submit<Result>(*communicator_, grouped(CallKind::reduce_scatter, in, out, op));
}

template <class Result>
Result Operations<Result>::send(In buffer, int destination) {
  return submit<Result>(*communicator_,
                        {.kind = CallKind::send, .in = buffer, .root = destination});
}

template <class Result>
Result Operations<Result>::receive(Out buffer, int source) {
  return submit<Result>(*communicator_, {.kind = CallKind::receive, .in = buffer, .root = source});
}

template class Operations<void>;
template class Operations<Handle>;

Group::Group(std::shared_ptr<collectives::Communicator> communicator)
    : Operations(std::move(communicator)) {}

int Group::rank() const { return communicator_->rank(); }
int Group::size() const { return communicator_->size(); }
Operations<Handle> Group::async() { return Operations<Handle>(communicator_); }
Group Group::split(int color, int key) { return Group(communicator_->split(color, key)); }

}  // namespace platoon
