#pragma once

// Picks free TCP ports, such as MASTER_PORT, so that no two jobs on a host pick the same one.

#include "base/fd.hpp"

namespace platoon::link {

// A TCP port that is free on this host. While `claim` is open no other Platoon job picks it.
struct ClaimedPort {
  int number = 0;
  Fd claim;
  Fd listener;  // close it before a worker is to listen on the port
};

// Searches `low` to `high`, or Platoon's own range if they are 0, from the port after `previous`.
// Throws ProblemError if none is free.
ClaimedPort claim_port(int low, int high, int previous);

}  // namespace platoon::link
