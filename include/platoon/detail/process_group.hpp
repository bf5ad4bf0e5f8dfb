#pragma once

// What the Python package needs beyond the public classes. Programs must use none of it: it may
// change in any release.

#include <chrono>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include <platoon/group.hpp>

namespace platoon::detail {

// A group as PyTorch has them. It needs no Worker, and its operations have an order, a thread, a
// GPU stream and a failure of their own.
class PLATOON_API ProcessGroup : public Group {
 public:
  static constexpr int kAnyRank = -1;

  // Only the members call, with their global ranks in the group's order and a name that the job has
  // not used before. Returns once they all have.
  ProcessGroup(const std::string& name, const std::vector<int>& ranks,
               std::chrono::nanoseconds timeout, const std::function<void()>& interrupt_check);
  ProcessGroup(const ProcessGroup&) = delete;
  ~ProcessGroup();

  // A receive takes the first message that has its tag.
  Handle send_tagged(const ConstBuffer& buffer, int destination, int tag);
  Handle receive_tagged(const Buffer& buffer, int source, int tag);

  // A collective that waits this long for the other members fails the group.
  void set_timeout(std::chrono::nanoseconds timeout);
  // Fails the group on all its members, with "rank R on HOST " and `deed` as the cause.
  void abort(const std::string& deed);
  // A failure releases GPU streams as success does, so the end of their work does not tell which.
  void check_not_failed();
  void close();
};

// For a finished receive of a ProcessGroup: the sender's rank in the group.
PLATOON_API int source_of(const Handle& receive);

// This worker's global rank and the size of its job. It waits for no other worker.
PLATOON_API std::pair<int, int> job_place();

// Returns once the stream of a GPU buffer is idle, and at once for host memory.
PLATOON_API void wait_for_stream(const ConstBuffer& buffer,
                                 const std::function<void()>& interrupt_check);

}  // namespace platoon::detail
