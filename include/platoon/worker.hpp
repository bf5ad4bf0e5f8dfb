#pragma once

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

// This process's place in its job, and the group of all the job's workers.
class PLATOON_API Worker : public Group {
 public:
  // Joins the launcher's job, and waits for the other workers to.
  // Started by hand, the process is a job of one.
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
  // Among the workers of this host.
  int local_rank() const;
  int local_size() const;
  // The ordinal of its GPU in this process, as cudaSetDevice takes it.
  int device_index() const;

  // Zero-filled memory that this host's workers can reach, and so reduce without staging copies.
  // Not a collective.
  template <Element T>
  SharedArray<T> allocate(std::size_t count) {
    return {allocate(count, data_type_of<T>()), count};
  }
  std::shared_ptr<void> allocate(std::size_t count, DataType type);

  // The group of these global ranks, in this order. Unlike `split`, only they call it.
  Group group(std::span<const int> ranks);

  // Has the job's Controller answer. `info` and the answer are JSON texts. Names that start with
  // "platoon-" are reserved. This and the next also work in a forked child.
  std::string request(std::string_view name, std::string_view info = "null",
                      std::chrono::nanoseconds timeout = std::chrono::nanoseconds::max());
  // The next of the Controller's minibatches, or nothing after the last. A timeout throws Error,
  // and loses no minibatch.
  std::optional<Minibatch> receive_minibatch(
      std::chrono::nanoseconds timeout = std::chrono::nanoseconds::max());

  param_sync::CentralParameters& central_parameters();

 private:
  struct PLATOON_INTERNAL State;
  std::unique_ptr<State> state_;
};

}  // namespace platoon
