#pragma once

// The object behind a public Group. It checks each call, and hands it to the worker's Engine or,
// for GPU buffers, to the GPU back end.

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "collectives/calls/call.hpp"
#include "collectives/engine/engine.hpp"
#include "collectives/engine/executor.hpp"

namespace platoon::collectives {

class Communicator : public std::enable_shared_from_this<Communicator> {
 public:
  // Starts an Engine, and returns the group of all the job's participants once they have all
  // joined.
  static std::shared_ptr<Communicator> join(std::unique_ptr<JobHandle> job,
                                            const Tuning& tuning = {},
                                            std::function<void()> interrupt_check = {},
                                            Clock::duration timeout = Clock::duration::max());

  // `members` are global ranks, in the group's order.
  Communicator(std::shared_ptr<Engine> engine, std::uint32_t group, std::vector<int> members);

  int rank() const { return executor_.rank(); }
  int size() const { return executor_.size(); }
  const std::shared_ptr<Engine>& engine() const { return engine_; }

  // `run` is the blocking form of a call, and `start` the asynchronous one.
  void run(const Call& call);
  std::shared_ptr<Task> start(Call call);
  std::shared_ptr<Communicator> split(int color, int key);

 private:
  class Blocking;
  class Queued;

  Signature checked(const Call& call);
  std::shared_ptr<Task> make_transfer(const Call& call, const Signature& signature) const;
  std::shared_ptr<Task> start_on_gpu(const Call& call, const Signature& signature,
                                     bool holds_stream);
  void run(const Call& call, const Signature& signature);

  const std::shared_ptr<Engine> engine_;
  Executor executor_;
};

}  // namespace platoon::collectives
