#pragma once

#include <string>

namespace simulator {

// Tells the GPU whose context is current on this thread from all others of the job's hosts.
std::string current_gpu();
// The same for all MIG instances of a card.
std::string current_card();

}  // namespace simulator
