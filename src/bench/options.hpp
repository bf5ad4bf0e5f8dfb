#pragma once

// What a benchmark program is asked to time. Its arguments are parsed with the launcher's parser
// and table (config/help/bench_options.cpp); their values are checked here.

#include <cstddef>
#include <string_view>
#include <vector>

#include <platoon/types.hpp>

#include "config/error.hpp"

namespace platoon::bench {

// In the order of the choices of --operation.
enum class Operation {
  all_reduce,
  broadcast,
  all_gather,
  reduce_scatter,
  all_to_all,
  reduce,
  gather,
  scatter,
};

struct Options {
  std::vector<Operation> operations = {Operation::all_reduce};
  DataType type = DataType::float32;
  std::size_t min_bytes = 8;
  std::size_t max_bytes = 64 << 20;
  std::size_t factor = 2;
  std::size_t milliseconds = 100;
  // How many buffers one grouped call takes, or 0 for plain calls.
  std::size_t grouped = 0;
  bool allocate = false;
  bool gpu = false;
  bool in_place = false;
  bool json = false;
  bool help = false;
};

using UsageError = config::Error;

// Throws UsageError.
Options parse_options(int argc, char** argv);
std::string_view usage();

std::string_view name_of(Operation operation);
std::string_view name_of(DataType type);

}  // namespace platoon::bench
