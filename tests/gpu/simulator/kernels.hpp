#pragma once

// Runs Platoon's kernel bodies on the CPU, and checks that they stay within their buffers.

#include <string_view>

#include "gpu/simulator/streams.hpp"

struct CUfunc_st {
  std::string_view name;
  // Copies the launch's arguments, and returns the work for the stream.
  simulator::Work (*launch)(const void* arguments, unsigned blocks, unsigned threads);
};

namespace simulator {

// Returns null if no kernel has this name.
CUfunction find_kernel(std::string_view name);

}  // namespace simulator
