#include "collectives/communicator.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <platoon/error.hpp>

namespace platoon::collectives {

// Refers to the arguments of a caller that is waiting.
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

// Owns its arguments, and keeps the group alive.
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

std::shared_ptr<Communicator> Communicator::join(std::unique_ptr<Job> job, const Tuning& tuning,
                                                 std::function<void()> interrupt_check,
                                                 Clock::duration timeout) {
  const auto engine = share_until_fork(std::make_unique<Engine>(std::move(job), tuning));
  engine->set_interrupt_check(std::move(interrupt_check));
  Context& context = engine->context();
  context.waiter.set_timeout(timeout);
  auto world = std::make_shared<Communicator>(engine, 0, context.roster.participants());
  // This also makes the connections along which news of a failure spreads.
  world->run({.kind = Kind::join});
  if (context.page.is_crowded()) context.waiter.stop_spinning();
  return world;
}

Communicator::Communicator(std::shared_ptr<Engine> engine, std::uint32_t group,
                           std::vector<int> members)
    : engine_(std::move(engine)), executor_(engine_->context(), group, std::move(members)) {}

void Communicator::run(const Call& call) { run(call, checked(call)); }

void Communicator::run(const Call& call, const Signature& signature) {
  if (signature.memory == Memory::gpu) {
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
  if (signature.memory == Memory::gpu) return start_on_gpu(call, signature, false);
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
  struct Wish {
    std::int32_t color, key, rank;
    std::uint32_t unused_group;
  };
  std::vector<Wish> wishes(size());
  Wish& mine = wishes[rank()];
  mine = {color, key, engine_->context().roster.rank(), engine_->unused_group()};
  run({.kind = Kind::all_gather,
       .in = {&mine, sizeof mine, DataType::uint8},
       .out = {wishes.data(), sizeof mine * size(), DataType::uint8}},
      {.kind = Kind::split});

  // A number that none of the new group's members has used before.
  std::uint32_t group = 0;
  std::vector<int> members;
  std::stable_sort(wishes.begin(), wishes.end(),
                   [](const Wish& a, const Wish& b) { return a.key < b.key; });
  for (const Wish& wish : wishes) {
    group = std::max(group, wish.unused_group);
    if (wish.color == color) members.push_back(wish.rank);
  }
  engine_->use_group(group);
  std::shared_ptr<Communicator> part;
  try {
    part = std::make_shared<Communicator>(engine_, group, std::move(members));
  } catch (const std::exception& error) {
    engine_->refuse("split", fmt::format("could not make its group: {}", error.what()));
  }
  part->run({.kind = Kind::split});
  return part;
}

// A bad call fails the worker. Were it only skipped, the peers' call would pair with the next one.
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
  task->group = executor_.attendance().group;
  task->peer = executor_.attendance().members[call.root];
  if (call.from_any_rank) task->senders = executor_.attendance().members;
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
