#pragma once

// The entry point of the library. A program makes one Worker to join its job.

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <platoon/buffer.hpp>
#include <platoon/error.hpp>
#include <platoon/group.hpp>
#include <platoon/minibatch.hpp>
#include <platoon/param_sync.hpp>

namespace platoon {

// A Worker is this process's membership of its job, and also the group of all the job's workers.
class PLATOON_API Worker : public Group {
 public:
  // Joins the launcher's job, and waits until the other workers have joined too. A process that was
  // started by hand is a job of one.
  Worker();
  // A thread that waits in the library then calls `interrupt_check` many times a second. If that
  // throws, the exception reaches the caller, and a collective that was cut short fails the worker.
  explicit Worker(std::function<void()> interrupt_check);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  // Waits for GPU operations that have no handle, cancels other unfinished ones, and ends all of
  // this worker's groups. The destructor calls it. It does nothing in a forked child.
  void close();

  int global_rank() const;
  int global_size() const;
  // This worker's rank among the workers of its host, and their number.
  int local_rank() const;
  int local_size() const;
  // The ordinal of its GPU in this process, as cudaSetDevice takes it.
  int device_index() const;

  // Allocates zero-filled memory that this host's workers can share, and so reduce without staging
  // copies. It is not a collective.
  template <Element T>
  SharedArray<T> allocate(std::size_t count) {
    return {allocate(count, data_type_of<T>()), count};
  }
  std::shared_ptr<void> allocate(std::size_t count, DataType type);

  // Forms the group of these global ranks, in this order. Unlike with `split`, only those ranks
  // call.
  Group group(std::span<const int> ranks);

  // Sends a request to the job's Controller, and returns its answer. `info` and the answer are JSON
  // texts. Names that start with "platoon-" are reserved. This method and the next also work in a
  // forked child.
  std::string request(std::string_view name, std::string_view info = "null",
                      std::chrono::nanoseconds timeout = std::chrono::nanoseconds::max());
  // Returns the Controller's next minibatch, or nothing after the last. A timeout throws Error, and
  // loses no minibatch.
  std::optional<Minibatch> receive_minibatch(
      std::chrono::nanoseconds timeout = std::chrono::nanoseconds::max());

  param_sync::CentralParameters& central_parameters();

 private:
  struct PLATOON_INTERNAL State;
  std::unique_ptr<State> state_;
};

}  // namespace platoon
