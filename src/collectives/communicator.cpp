#include "collectives/communicator.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <platoon/error.hpp>

namespace platoon::collectives {

// A blocking collective. It can refer to its arguments, because its caller is waiting.
class Communicator::Blocking final : public Collective {
 public:
  Blocking(Executor& executor, const Call& call, const Signature& signature)
      : executor_(executor), call_(call), signature_(signature) {}
  const Signature& signature() const override { return signature_; }
  void run() override { executor_.run(call_, signature_); }

 private:
  Executor& executor_;
  const Call& call_;
  const Signature& signature_;
};

// An asynchronous collective. It owns its arguments, and keeps the group alive.
class Communicator::Queued final : public Collective {
 public:
  Queued(std::shared_ptr<Communicator> group, Call call, const Signature& signature)
      : group_(std::move(group)), call_(std::move(call)), signature_(signature) {}
  const Signature& signature() const override { return signature_; }
  void run() override { group_->executor_.run(call_, signature_); }

 private:
  const std::shared_ptr<Communicator> group_;
  const Call call_;
  const Signature signature_;
};

std::shared_ptr<Communicator> Communicator::join(std::unique_ptr<JobHandle> job,
                                                 const Tuning& tuning,
                                                 std::function<void()> interrupt_check,
                                                 Clock::duration timeout) {
  const auto engine = share_until_fork(std::make_unique<Engine>(std::move(job), tuning));
  engine->set_interrupt_check(std::move(interrupt_check));
  EngineContext& context = engine->context();
  context.waiter.set_timeout(timeout);
  auto world = std::make_shared<Communicator>(engine, 0, context.rank_map.participants());
  // The join also makes the connections along which news of a failure spreads.
  world->run({.kind = CallKind::join});
  if (context.page.is_oversubscribed()) context.waiter.stop_spinning();
  return world;
}

Communicator::Communicator(std::shared_ptr<Engine> engine, std::uint32_t group,
                           std::vector<int> members)
    : engine_(std::move(engine)), executor_(engine_->context(), group, std::move(members)) {}

void Communicator::run(const Call& call) { run(call, checked(call)); }

void Communicator::run(const Call& call, const Signature& signature) {
  if (signature.memory == MemoryKind::gpu) {
    const std::shared_ptr<Task> task = start_on_gpu(call, signature, true);
    if (is_transfer(call.kind)) engine_->wait_in_transfer(*task);
    return;
  }
  if (is_transfer(call.kind)) return engine_->run_transfer(make_transfer(call, signature));
  Blocking collective(executor_, call, signature);
  engine_->run(collective);
}

std::shared_ptr<Task> Communicator::start(Call call) {
  const Signature signature = checked(call);
  if (signature.memory == MemoryKind::gpu) return start_on_gpu(call, signature, false);
  std::shared_ptr<Task> task;
  if (is_transfer(call.kind)) {
    task = make_transfer(call, signature);
  } else {
    task = std::make_shared<Task>();
    task->collective = std::make_shared<Queued>(shared_from_this(), std::move(call), signature);
  }
  engine_->start(task);
  return task;
}

std::shared_ptr<Communicator> Communicator::split(int color, int key) {
  struct SplitRequest {
    std::int32_t color, key, rank;
    std::uint32_t unused_group;
  };
  std::vector<SplitRequest> requests(size());
  SplitRequest& mine = requests[rank()];
  mine = {color, key, engine_->context().rank_map.rank(), engine_->unused_group()};
  run({.kind = CallKind::all_gather,
       .in = {&mine, sizeof mine, DataType::uint8},
       .out = {requests.data(), sizeof mine * size(), DataType::uint8}},
      {.kind = CallKind::split});

  // The new group takes a number that none of its members has used before.
  std::uint32_t group = 0;
  std::vector<int> members;
  std::stable_sort(requests.begin(), requests.end(),
                   [](const SplitRequest& a, const SplitRequest& b) { return a.key < b.key; });
  for (const SplitRequest& request : requests) {
    group = std::max(group, request.unused_group);
    if (request.color == color) members.push_back(request.rank);
  }
  engine_->use_group(group);
  std::shared_ptr<Communicator> part;
  try {
    part = std::make_shared<Communicator>(engine_, group, std::move(members));
  } catch (const std::exception& error) {
    engine_->refuse("split", fmt::format("could not make its group: {}", error.what()));
  }
  part->run({.kind = CallKind::split});
  return part;
}

// A bad call fails the worker. If it were only skipped, the peers' call would be paired with this
// worker's next one.
Signature Communicator::checked(const Call& call) {
  try {
    return check(call, rank(), size());
  } catch (const Error& error) {
    const std::string name = name_of(call.kind, call.form);
    engine_->refuse(name, fmt::format("called {} wrongly: {}", name, error.what()));
  }
}

std::shared_ptr<Task> Communicator::make_transfer(const Call& call,
                                                  const Signature& signature) const {
  auto task = std::make_shared<Task>();
  task->group = executor_.group_state().group;
  task->peer = executor_.group_state().members[call.root];
  if (call.from_any_rank) task->senders = executor_.group_state().members;
  task->message = {signature, static_cast<std::byte*>(const_cast<void*>(call.in.data())),
                   call.in.bytes()};
  return task;
}

std::shared_ptr<Task> Communicator::start_on_gpu(const Call& call, const Signature& signature,
                                                 bool holds_stream) {
  if (is_transfer(call.kind))
    return engine_->gpu().start_transfer(make_transfer(call, signature), call);
  return engine_->gpu().start({shared_from_this(), &executor_}, call, signature, holds_stream);
}

}  // namespace platoon::collectives
