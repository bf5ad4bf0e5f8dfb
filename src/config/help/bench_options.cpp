#include "config/help/bench_options.hpp"

namespace platoon::config {
namespace {

using enum Option::Takes;
using enum Option::Scope;

// In the order of bench::Operation.
constexpr std::string_view kOperations[] = {"all_reduce",     "broadcast",  "all_gather",
                                            "reduce_scatter", "all_to_all", "reduce",
                                            "gather",         "scatter"};
// In the order of DataType, from int8.
constexpr std::string_view kTypes[] = {"int8",    "int16",    "int32",   "int64",
                                       "uint8",   "uint16",   "uint32",  "uint64",
                                       "float16", "bfloat16", "float32", "float64"};

constexpr Option kBenchOptions[] = {
    {"operation",
     'o',
     one,
     once,
     "NAME,...",
     "The collectives to time (all_reduce)",
     {},
     kOperations},
    {"min-bytes", 'b', one, once, "SIZE", "The first size, such as 4K, 16M or 1G (8)"},
    {"max-bytes", 'e', one, once, "SIZE", "The last size (64M)"},
    {"factor", 'f', one, once, "N", "From one size to the next (2)"},
    {"type", 'd', one, once, "NAME", "The type of the elements (float32)", {}, kTypes},
    {"milliseconds", 't', one, once, "N", "About how long to time each size (100)"},
    {"allocate", 0, nothing, once, "", "Use buffers from Worker::allocate"},
    {"gpu", 0, nothing, once, "", "Use buffers on each worker's GPU"},
    {"in-place", 0, nothing, once, "", "Run all_reduce with one buffer as input and output"},
    {"grouped", 0, one, once, "N", "Make grouped calls, on N buffers of each size"},
    {"json", 0, nothing, once, "", "Print one JSON object for each size"},
    {"help", 'h', nothing, once, "", "Print a short help"},
};

}  // namespace

OptionTable bench_options() { return kBenchOptions; }

}  // namespace platoon::config
