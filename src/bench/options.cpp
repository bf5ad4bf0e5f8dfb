#include "bench/options.hpp"

#include <getopt.h>

#include <algorithm>
#include <array>
#include <string>

#include <fmt/format.h>

#include "base/text.hpp"

namespace platoon::bench {
namespace {

// `platoon bench` explains the options, from the table in config/help/bench_options.cpp.
constexpr std::string_view kUsage =
    "Times collectives as a worker of a job. `platoon bench --help` lists the options.\n";

// In the order of their enumerations.
constexpr std::array kOperations = {"all_reduce", "broadcast", "all_gather", "reduce_scatter",
                                    "all_to_all", "reduce",    "gather",     "scatter"};
constexpr std::array kTypes = {"int8",   "int16",  "int32",   "int64",    "uint8",   "uint16",
                               "uint32", "uint64", "float16", "bfloat16", "float32", "float64"};
constexpr auto kFirstType = static_cast<std::size_t>(DataType::int8);

enum LongOnly { kAllocate = 256, kGpu, kInPlace, kGrouped, kJson };
constexpr option kOptions[] = {{"operation", required_argument, nullptr, 'o'},
                               {"min-bytes", required_argument, nullptr, 'b'},
                               {"max-bytes", required_argument, nullptr, 'e'},
                               {"factor", required_argument, nullptr, 'f'},
                               {"type", required_argument, nullptr, 'd'},
                               {"milliseconds", required_argument, nullptr, 't'},
                               {"allocate", no_argument, nullptr, kAllocate},
                               {"gpu", no_argument, nullptr, kGpu},
                               {"in-place", no_argument, nullptr, kInPlace},
                               {"grouped", required_argument, nullptr, kGrouped},
                               {"json", no_argument, nullptr, kJson},
                               {"help", no_argument, nullptr, 'h'},
                               {}};

template <class Names>
std::size_t parse_name(std::string_view flag, std::string_view text, const Names& names) {
  const auto found = std::find(names.begin(), names.end(), text);
  if (found != names.end()) return found - names.begin();
  throw UsageError(fmt::format("{} takes one of {}, not '{}'", flag, fmt::join(names, ", "), text));
}

std::size_t parse_count(std::string_view flag, std::string_view text, std::size_t least) {
  constexpr std::size_t kMost = 1'000'000;
  const std::size_t count = parse_number<std::size_t>(text).value_or(0);
  if (count >= least && count <= kMost) return count;
  throw UsageError(
      fmt::format("{} takes a number from {} to {}, not '{}'", flag, least, kMost, text));
}

std::size_t parse_size(std::string_view flag, std::string_view text) {
  constexpr std::size_t kMost = std::size_t{1} << 40;
  const std::size_t unit = text.empty() ? text.npos : std::string_view("kKmMgG").find(text.back());
  const std::size_t shift = unit == text.npos ? 0 : 10 * (unit / 2 + 1);
  const std::string_view digits = text.substr(0, text.size() - (shift > 0 ? 1 : 0));
  const std::size_t count = parse_number<std::size_t>(digits).value_or(0);
  if (count > 0 && count <= kMost >> shift) return count << shift;
  throw UsageError(fmt::format("{} takes a size from 1 to 1024G, not '{}'", flag, text));
}

void check_combination(const Options& options) {
  if (options.min_bytes > options.max_bytes) {
    throw UsageError(fmt::format("--min-bytes ({}) is above --max-bytes ({})", options.min_bytes,
                                 options.max_bytes));
  }
  if (options.allocate && options.gpu) throw UsageError("--allocate is for host memory, not --gpu");
  for (const Operation operation : options.operations) {
    if (options.in_place && operation != Operation::all_reduce) {
      throw UsageError(fmt::format("--in-place is for all_reduce, not {}", name_of(operation)));
    }
    if (options.grouped > 0 && operation > Operation::reduce_scatter) {
      throw UsageError(fmt::format("{} has no grouped form", name_of(operation)));
    }
  }
}

}  // namespace

Options parse_options(int argc, char** argv) {
  Options options;
  for (int code = 0;
       (code = ::getopt_long(argc, argv, ":o:b:e:f:d:t:h", kOptions, nullptr)) != -1;) {
    switch (code) {
      case 'o':
        options.operations.clear();
        for (const std::string& name : split(optarg, ',')) {
          options.operations.push_back(
              static_cast<Operation>(parse_name("--operation", name, kOperations)));
        }
        break;
      case 'd':
        options.type = static_cast<DataType>(kFirstType + parse_name("--type", optarg, kTypes));
        break;
        // clang-format off
      case 'b': options.min_bytes = parse_size("--min-bytes", optarg); break;
      case 'e': options.max_bytes = parse_size("--max-bytes", optarg); break;
      case 'f': options.factor = parse_count("--factor", optarg, 2); break;
      case 't': options.milliseconds = parse_count("--milliseconds", optarg, 1); break;
      case kGrouped: options.grouped = parse_count("--grouped", optarg, 1); break;
      case kAllocate: options.allocate = true; break;
      case kGpu: options.gpu = true; break;
      case kInPlace: options.in_place = true; break;
      case kJson: options.json = true; break;
      case 'h': options.help = true; break;
      case ':': throw UsageError(fmt::format("{} needs a value", argv[optind - 1]));
        // clang-format on
      default:
        throw UsageError(optopt > 0 && optopt < kAllocate
                             ? fmt::format("-{:c} is not an option", optopt)
                             : fmt::format("{} is not an option", argv[optind - 1]));
    }
  }
  if (optind < argc) throw UsageError(fmt::format("{} is not an option", argv[optind]));
  check_combination(options);
  return options;
}

std::string_view usage() { return kUsage; }

std::string_view name_of(Operation operation) {
  return kOperations.at(static_cast<std::size_t>(operation));
}

std::string_view name_of(DataType type) {
  return kTypes.at(static_cast<std::size_t>(type) - kFirstType);
}

}  // namespace platoon::bench
