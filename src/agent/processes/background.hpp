#pragma once

// For work that may block for ever, which the agent's loop must never do.

#include <functional>

namespace platoon::agent {

// Runs `work` in a thread that nobody waits for and that gets no signals. If no thread can be made,
// or `work` throws, the rest of it is left undone.
void run_in_background(std::function<void()> work);

}  // namespace platoon::agent
