#pragma once

#include <memory>
#include <utility>

#include <platoon/group.hpp>

#include "collectives/communicator.hpp"

namespace platoon::detail {

// Between the public classes and what they stand for.
struct Access {
  static Group group_of(std::shared_ptr<collectives::Communicator> communicator) {
    return Group(std::move(communicator));
  }
  static const std::shared_ptr<collectives::Engine>& engine_of(const Group& group) {
    return group.communicator_->engine();
  }
  static Handle start(const Group& group, collectives::Call&& call) {
    return start(*group.communicator_, std::move(call));
  }
  // The position of a finished receive's sender among the job's participants.
  static int source_of(const Handle& receive);
  static Handle start(collectives::Communicator& communicator, collectives::Call&& call);
};

}  // namespace platoon::detail
