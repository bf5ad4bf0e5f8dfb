#pragma once

// Lets the library reach the private parts of the public Group and Handle, which name Access as a
// friend.

#include <memory>
#include <utility>

#include <platoon/group.hpp>

#include "collectives/communicator.hpp"

namespace platoon::detail {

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
  // Returns the position, among the job's participants, of the rank that sent to a finished
  // receive.
  static int source_of(const Handle& receive);
  static Handle start(collectives::Communicator& communicator, collectives::Call&& call);
};

}  // namespace platoon::detail
