#pragma once

#include <cstddef>
#include <vector>

#include "collectives/ucx/network.hpp"
#include "collectives/waiting/context.hpp"

namespace platoon::collectives {

// A group's sends and receives between hosts, started one by one and waited for together. Both ends
// know every size, so an empty message is simply left out. Ranks are global.
class Wire final : Condition {
 public:
  Wire(Context& context, ucx::Channel channel) : context_(context), channel_(channel) {}

  void send(int rank, const std::byte* data, std::size_t bytes) {
    // More may follow a whole segment.
    const ucx::Pace pace =
        bytes < context_.tuning.segment_bytes ? ucx::Pace::eager : ucx::Pace::await_receive;
    if (bytes > 0) sends_.push_back(context_.network->send(rank, channel_, data, bytes, pace));
  }
  void receive(int rank, std::byte* data, std::size_t bytes) {
    if (bytes > 0) receives_.push_back(context_.network->receive(rank, channel_, data, bytes));
  }
  std::size_t outstanding() const { return sends_.size() + receives_.size(); }

  void wait() {
    sends_only_ = false;
    context_.waiter.wait(*this);
  }
  void wait_for_sends() {
    sends_only_ = true;
    context_.waiter.wait(*this);
  }

 private:
  bool met() override {
    const auto finished = [this](ucx::Request& request) {
      return context_.network->finished(request);
    };
    std::erase_if(sends_, finished);
    std::erase_if(receives_, finished);
    return sends_.empty() && (sends_only_ || receives_.empty());
  }
  std::vector<int> missing() override {
    std::vector<int> ranks;
    for (const auto* requests : {&sends_, &receives_}) {
      for (const ucx::Request& request : *requests) ranks.push_back(request.peer);
    }
    return ranks;
  }
  bool needs_network() const override { return true; }

  Context& context_;
  const ucx::Channel channel_;
  std::vector<ucx::Request> sends_;
  std::vector<ucx::Request> receives_;
  bool sends_only_ = false;
};

}  // namespace platoon::collectives
