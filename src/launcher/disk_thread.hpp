#pragma once

// A thread that does file operations in order, so that a disk which blocks, as a dead NFS server
// does, holds up nothing else. Nothing ever joins it. A task may therefore outlast whoever has
// posted it, and must own all that it uses.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "base/event_loop.hpp"

namespace platoon::launcher {

class DiskThread {
 public:
  // Every child process closes its parent's descriptors, and on NFS that waits for the file's
  // server. So a thread that keeps files open needs a table of descriptors of its `own`. No
  // descriptor can then pass between its tasks and other threads, not even to be closed.
  enum class Descriptors : std::uint8_t { shared, own };

  explicit DiskThread(Descriptors descriptors = Descriptors::shared);
  DiskThread(const DiskThread&) = delete;
  // The thread ends once it has done all tasks.
  ~DiskThread();

  // `task` must not throw, and is destroyed on the thread. `bytes` is the memory that it holds.
  void post(Callback task, std::size_t bytes = 0);

  // How many tasks have been posted, and how many of them are done.
  std::uint64_t posted() const;
  std::uint64_t done() const;
  std::size_t queued_bytes() const;
  // How long the present task has taken; zero if there is none.
  Clock::duration stall() const;

  // Returns whether all tasks are done. It waits for `longest` at most, less the present stall, so
  // a disk that stays blocked costs that time only once.
  bool wait(Clock::duration longest) const;

  // The result of `read`, unless `wait` gives up. While an earlier call is stuck, it is not tried.
  template <class Read>
  auto ask(Clock::duration longest, Read read) {
    using Answer = std::optional<decltype(read())>;
    if (stall() >= longest) return Answer();
    const auto answer = std::make_shared<Answer>();
    post([answer, read = std::move(read)] { answer->emplace(read()); });
    return wait(longest) ? std::move(*answer) : Answer();
  }

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace platoon::launcher
