#pragma once

#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "config/context.hpp"
#include "config/plan.hpp"
#include "config/words.hpp"

namespace platoon::config {

// Ties an option to the member of Plan that holds it.
struct Field {
  using Value = std::variant<std::string, double, bool, int>;

  void (*store)(const Word& word, const Context& context, Plan& plan) = nullptr;
  Setting<Value> (*show)(const Plan& plan) = nullptr;
};

struct Option {
  enum class Takes {
    nothing,    // a switch
    one,        // given again, the last counts
    one_each,   // given again, all count
    list,       // the words up to the next option, split at commas too
    arguments,  // one string, which may start with a dash; given again, all count
  };
  // A lasting option also has a variable, a key in [platoon] and, if a switch, a --no- form.
  enum class Scope { once, lasting };

  std::string_view name;
  char letter;  // 0 for none
  Takes takes;
  Scope scope;
  std::string_view placeholder;
  std::string_view help;
  Field field;  // empty where the option shapes the hosts, the command or the action
  std::span<const std::string_view> choices;  // empty unless the values are a fixed few

  bool is_lasting() const { return scope == Scope::lasting; }
  bool has_no_form() const { return is_lasting() && takes == Takes::nothing; }
  std::string variable_name() const;
};

// Every option of a launch, in the order of the manual.
std::span<const Option> options();
const Option* find_option(std::string_view name, std::span<const Option> among = options());
// By `flag` as it is typed: -n or --per-host.
const Option* option_spelled(std::string_view flag, std::span<const Option> among);

bool parse_switch(const Word& word);
int parse_count(const Word& word);

// Whether `name` can be the job's folder in the log folder.
bool is_job_name(std::string_view name);

}  // namespace platoon::config
