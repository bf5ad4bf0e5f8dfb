#pragma once

// What the simulated CUDA driver tells the simulated NCCL about the current GPU.

#include <string>

namespace simulator {

// Identifies the GPU whose context is current on this thread, uniquely across the job's hosts.
std::string current_gpu();
// Identifies that GPU's card. All MIG instances of a card give the same answer.
std::string current_card();

}  // namespace simulator
