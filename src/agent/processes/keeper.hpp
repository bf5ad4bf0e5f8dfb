#pragma once

// The keeper is the outer process of platoon-agent. It watches the agent, and kills every process
// that is left when the agent exits or freezes.

#include <cstdint>
#include <functional>

#include "base/fd.hpp"
#include "base/process.hpp"

namespace platoon::agent {

// Runs `agent` in a child, while this process becomes the keeper. `agent` gets a socket that turns
// readable if the keeper dies, and must then clean up in its place. Call this before there are
// threads. Returns the exit code, in both processes.
int run_under_keeper(const std::function<int(Fd keeper)>& agent);

// Called by the agent. The keeper counts it as frozen unless it calls again within `timeout_ms`.
void send_keeper_heartbeat(int keeper, std::int64_t timeout_ms);

// Called by the agent. The keeper holds `descriptor` open until it has cleaned up and exits.
void leave_with_keeper(int keeper, int descriptor);

// Called by the agent. The keeper runs this before it kills what is left, for what is no process of
// the agent's. A later call replaces it, and one with no path leaves none.
void leave_clean_up_with_keeper(int keeper, const SpawnRequest& command);

// After the link has resumed, the keeper must hold the new connection as it held the old one.
// `in_place_of` is a standard stream, or -1 for the socket that keeps the new login open.
void give_keeper_stream(int keeper, int descriptor, int in_place_of);

}  // namespace platoon::agent
