#pragma once

// The table of the options of `platoon run`. The parser, variables, rc files, dry run, help and
// shell completion all work from it.

#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "config/context.hpp"
#include "config/plan.hpp"
#include "config/words.hpp"

namespace platoon::config {

// Ties an option to the member of Plan that holds it.
struct PlanField {
  using Value = std::variant<std::string, double, bool, int>;

  void (*store)(const Word& word, const LaunchContext& context, Plan& plan) = nullptr;
  Setting<Value> (*show)(const Plan& plan) = nullptr;
};

struct Option {
  enum class Takes {
    nothing,    // a switch
    one,        // a value; if the option is repeated, the last is used
    one_each,   // a value; if the option is repeated, all are used
    list,       // the words up to the next option, split at commas too
    arguments,  // one string, which may start with a dash; if repeated, all are used
  };
  // A `once` option is for the command line alone. A `lasting` one can also be set by a variable or
  // by a key in the [platoon] section of an rc file.
  enum class Scope { once, lasting };

  std::string_view name;
  char letter;  // 0 for none
  Takes takes;
  Scope scope;
  std::string_view placeholder;
  std::string_view help;
  PlanField field;  // empty for an option that planning/ or command.cpp reads by name
  std::span<const std::string_view> choices;  // empty unless the values are a fixed few

  bool is_lasting() const { return scope == Scope::lasting; }
  // Whether --no-NAME turns the switch off.
  bool has_no_form() const { return is_lasting() && takes == Takes::nothing; }
  std::string variable_name() const;
};

// The options of one command.
using OptionTable = std::span<const Option>;

// Every option of a launch, in the order of the manual.
OptionTable options();
// Those of `platoon sweep`, which has a few more.
OptionTable sweep_options();
const Option* find_option(std::string_view name, OptionTable among = options());
// Finds an option by `flag` as it is typed: -n or --per-host.
const Option* option_spelled(std::string_view flag, OptionTable among);

// Removes the variables of options that workers and hooks must not inherit: a launch of their own
// would wait for their job's GPUs, or notify a second time.
Environment without_outer_options(Environment environment);

bool parse_switch(const Word& word);
int parse_count(const Word& word);
// A path of --fetch, with no needless parts. It is relative if it lies in the working folder, and
// may otherwise start with / or ~/.
std::string parse_result_path(const Word& word, const LaunchContext& context);

// Whether `name` can be the job's folder in the log folder.
bool is_job_name(std::string_view name);

}  // namespace platoon::config
