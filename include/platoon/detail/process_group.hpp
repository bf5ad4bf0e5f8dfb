#pragma once

// What the Python package needs beyond the public classes, mostly for its PyTorch back end.
// Programs must not use it, because it may change in any release.

#include <chrono>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include <platoon/group.hpp>

namespace platoon::detail {

// A group that behaves as PyTorch's process groups do. It needs no Worker. Its operations are
// ordered independently of other groups, it has its own thread and GPU stream, and it fails on its
// own.
class PLATOON_API ProcessGroup : public Group {
 public:
  static constexpr int kAnyRank = -1;

  // Only the members call this, with their global ranks in the group's order and a name that the
  // job has not used before. It returns once they all have.
  ProcessGroup(const std::string& name, const std::vector<int>& ranks,
               std::chrono::nanoseconds timeout, const std::function<void()>& interrupt_check);
  ProcessGroup(const ProcessGroup&) = delete;
  ~ProcessGroup();

  // A receive takes the first message that has its tag.
  Handle send_tagged(const ConstBuffer& buffer, int destination, int tag);
  Handle receive_tagged(const Buffer& buffer, int source, int tag);

  // A collective that waits this long for the other members fails the group.
  void set_timeout(std::chrono::nanoseconds timeout);
  // Fails the group on all its members. The cause is "rank R on HOST " followed by `action`.
  void abort(const std::string& action);
  // Throws if the group has failed. Call it after GPU work has ended, because a failure releases
  // GPU streams just as success does.
  void check_not_failed();
  void close();
};

// Returns the sender's rank in the group, for a finished receive of a ProcessGroup.
PLATOON_API int source_of(const Handle& receive);

// Returns this worker's global rank and the size of its job, without waiting for other workers.
PLATOON_API std::pair<int, int> job_place();

// Worker::request for any bytes, without a Worker, and so without waiting for other workers or
// connecting to them.
PLATOON_API std::string ask_controller(std::string name, std::string info,
                                       const std::function<void()>& interrupt_check);

// Returns once the stream of a GPU buffer is idle, and at once for host memory.
PLATOON_API void wait_for_stream(const ConstBuffer& buffer,
                                 const std::function<void()>& interrupt_check);

}  // namespace platoon::detail
