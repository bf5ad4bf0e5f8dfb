#pragma once

#include <functional>

#include "base/children.hpp"
#include "link/services.hpp"

namespace platoon::agent {

// Gathers what `platoon doctor` asks of a host beyond a job's own checks. May call back at once.
void examine(EventLoop& loop, Children& children, const link::Examine& request,
             std::function<void(link::Examined)> on_done);

}  // namespace platoon::agent
