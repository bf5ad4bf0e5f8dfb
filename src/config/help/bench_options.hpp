#pragma once

#include <span>

#include "config/options.hpp"

namespace platoon::config {

// What follows -- in `platoon bench`. The workers read it, in bench/options.cpp; this table is to
// explain it and to catch a slip before a job starts. A test holds the two together.
std::span<const Option> bench_options();

}  // namespace platoon::config
