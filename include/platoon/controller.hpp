#pragma once

// The base class of a job's controller: the one process that answers the workers' requests and
// hands out minibatches.

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <platoon/error.hpp>
#include <platoon/minibatch.hpp>

namespace platoon {

// Any thread may call a Controller, and so may a forked child.
class PLATOON_API Controller {
 public:
  // Throws Error unless the launcher started this process as its job's controller.
  Controller();
  Controller(const Controller&) = delete;
  virtual ~Controller();

  // The names of the workers' devices, by global rank.
  const std::vector<std::string>& devices() const;

  // Answers a Worker::request from `rank`. `info` and the answer are JSON texts.
  virtual std::string handle_control(const std::string& name, int rank, const std::string& info);

  // Has `handle_control` answer requests, one at a time in the order they came, until all workers
  // have ended. Returns 0, or 1 if the job has failed. If `handle_control` throws a
  // std::exception, this fails the job with its message.
  int serve();
  // Prints `reason`, if any, and fails the job as if this process had exited with code 1.
  void fail_job(std::string_view reason);

  // Sets how many minibatches may wait for a worker; the default is 10. Called in a forked child,
  // it also announces that this child will send, so that another process's `close_minibatches` does
  // not end the minibatches first.
  void open_minibatches(std::size_t most_waiting);
  // Queues a copy of the batch for the next worker that asks, and blocks while the queue is full.
  // Returns false if all workers have ended, or the job has failed.
  bool send_minibatch(const Minibatch& batch);
  // Once every process that sends has called this, workers learn of the end after the last batch.
  void close_minibatches();

  // A thread that waits calls `check` many times a second. What it throws reaches the caller.
  void set_interrupt_check(std::function<void()> check);

 private:
  struct PLATOON_INTERNAL State;
  std::unique_ptr<State> state_;
};

}  // namespace platoon
