#include "bench/options.hpp"

#include <algorithm>
#include <string>

#include <fmt/format.h>

#include "base/text.hpp"
#include "config/command_line.hpp"
#include "config/help/bench_options.hpp"

namespace platoon::bench {
namespace {

constexpr auto kFirstType = static_cast<std::size_t>(DataType::int8);

std::span<const std::string_view> choices_of(std::string_view option) {
  return config::find_option(option, config::bench_options())->choices;
}

// The position of `text` among the choices of `option`.
std::size_t parse_choice(std::string_view option, std::string_view text) {
  const auto choices = choices_of(option);
  const auto found = std::ranges::find(choices, text);
  if (found != choices.end()) return found - choices.begin();
  throw UsageError(
      fmt::format("--{} takes one of {}, not '{}'", option, fmt::join(choices, ", "), text));
}

std::size_t parse_at_least(std::size_t least, const config::Word& word) {
  constexpr std::size_t kMost = 1'000'000;
  const std::size_t count = parse_number<std::size_t>(word.text).value_or(0);
  if (count >= least && count <= kMost) return count;
  throw UsageError(
      fmt::format("{} takes a number from {} to {}, not '{}'", word.flag, least, kMost, word.text));
}

std::size_t parse_size(const config::Word& word) {
  const std::string_view text = word.text;
  constexpr std::size_t kMost = std::size_t{1} << 40;
  const std::size_t unit = text.empty() ? text.npos : std::string_view("kKmMgG").find(text.back());
  const std::size_t shift = unit == text.npos ? 0 : 10 * (unit / 2 + 1);
  const std::string_view digits = text.substr(0, text.size() - (shift > 0 ? 1 : 0));
  const std::size_t count = parse_number<std::size_t>(digits).value_or(0);
  if (count > 0 && count <= kMost >> shift) return count << shift;
  throw UsageError(fmt::format("{} takes a size from 1 to 1024G, not '{}'", word.flag, text));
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
  const config::CommandLine line =
      config::parse_command_line({argv + 1, argv + argc}, config::bench_options());
  for (const auto& stray :
       {line.operands, line.after_dashes.value_or(std::vector<std::string>())}) {
    if (!stray.empty()) throw UsageError(stray.front() + " is not an option");
  }
  if (!line.unknown_option.empty()) throw UsageError(line.unknown_option + " is not an option");

  Options options{.allocate = line.has("allocate"),
                  .gpu = line.has("gpu"),
                  .in_place = line.has("in-place"),
                  .json = line.has("json"),
                  .help = line.has("help")};
  for (const auto& word : line.values("operation")) {
    options.operations.clear();
    for (const std::string& name : split(word.text, ',')) {
      options.operations.push_back(static_cast<Operation>(parse_choice("operation", name)));
    }
  }
  for (const auto& word : line.values("type")) {
    options.type = static_cast<DataType>(kFirstType + parse_choice("type", word.text));
  }
  for (const auto& word : line.values("min-bytes")) options.min_bytes = parse_size(word);
  for (const auto& word : line.values("max-bytes")) options.max_bytes = parse_size(word);
  for (const auto& word : line.values("factor")) options.factor = parse_at_least(2, word);
  for (const auto& word : line.values("grouped")) options.grouped = parse_at_least(1, word);
  for (const auto& word : line.values("milliseconds")) {
    options.milliseconds = parse_at_least(1, word);
  }
  check_combination(options);
  return options;
}

std::string_view usage() {
  return "Times collectives as a worker of a job. `platoon bench --help` lists the options.\n";
}

std::string_view name_of(Operation operation) {
  return choices_of("operation")[static_cast<std::size_t>(operation)];
}

std::string_view name_of(DataType type) {
  return choices_of("type")[static_cast<std::size_t>(type) - kFirstType];
}

}  // namespace platoon::bench
