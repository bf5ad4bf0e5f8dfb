#pragma once

// Matches GPUs against the value of --accelerator.

#include <string_view>

#include "link/inventory.hpp"

namespace platoon::launcher {

// Whether the GPU's name has the words of `type`, such as "Intel-GPU-Max-1550", whole and in a
// row. A last word such as "80G" is compared with its memory instead.
bool is_of_type(const link::Gpu& gpu, std::string_view type);

}  // namespace platoon::launcher
