#pragma once

// The options that follow -- in `platoon bench`. The launcher explains them and catches typos
// before a job starts; the workers take their values in bench/options.cpp.

#include "config/options.hpp"

namespace platoon::config {

OptionTable bench_options();

}  // namespace platoon::config
