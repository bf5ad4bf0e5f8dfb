#pragma once

// The rules of synchronous training: SGD, EASGD and Downpour.

#include <memory>
#include <span>

#include <platoon/buffer.hpp>
#include <platoon/error.hpp>
#include <platoon/group.hpp>

namespace platoon {

// Each call is a collective of the group, and changes its buffers in place. The lists of one call
// must match in types and counts, and be all in host memory or all on the GPU, in one stream. `op`
// is Op::sum or Op::average.
class PLATOON_API GlobalDynamics {
 public:
  explicit GlobalDynamics(const Group& group);
  GlobalDynamics(const GlobalDynamics&) = delete;
  ~GlobalDynamics();

  // updates = sum or mean over the workers
  void sgd(std::span<const Buffer> updates, Op op);
  // d = alpha (local - central); local -= d; central += sum of d over the workers
  void easgd(std::span<const Buffer> local, std::span<const Buffer> central, double alpha);
  // global += sum or mean of accumulated; local = global; accumulated = 0
  void downpour(std::span<const Buffer> local, std::span<const Buffer> accumulated,
                std::span<const Buffer> global, Op op);

 private:
  class PLATOON_INTERNAL State;
  std::unique_ptr<State> state_;
};

}  // namespace platoon
