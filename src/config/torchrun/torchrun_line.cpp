#include "config/torchrun/torchrun_line.hpp"

#include <algorithm>
#include <limits>
#include <optional>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/error.hpp"
#include "config/messages.hpp"
#include "config/torchrun_options.hpp"
#include "config/unknown_option.hpp"

namespace platoon::config {
namespace {

// A negative number is a value to argparse, and so is a word with a space.
bool reads_as_option(const std::string& word) {
  return word.size() > 1 && word.starts_with('-') && !parse_number<double>(word) &&
         word.substr(0, word.find('=')).find(' ') == std::string::npos;
}

std::string pet_variable_of(const Option& option) {
  return "PET" + option.variable_name().substr(std::string_view("PLATOON").size());
}

bool has_pet_variable(const Option& option) {
  constexpr std::string_view kWithout[] = {"logs-specs", "numa-binding", "print-completion",
                                           "help"};
  return std::ranges::count(kWithout, option.name) == 0;
}

// The option of torchrun's that the long `flag` spells or abbreviates; null if there is none.
const Option* abbreviated_option(const std::string& flag) {
  const std::string name = bare_name(flag);
  if (const Option* exact = find_option(name, torchrun_options())) return exact;
  std::vector<std::string> meant;
  for (const Option& option : torchrun_options()) {
    if (option.name.starts_with(name)) meant.push_back(fmt::format("--{}", option.name));
  }
  if (meant.empty()) return nullptr;
  if (meant.size() == 1) return option_spelled(meant.front(), torchrun_options());
  throw Error(fmt::format("{} may be any of {}; write it in full", quote(flag), join(meant, ", ")));
}

class TorchrunParser {
 public:
  explicit TorchrunParser(const std::vector<std::string>& arguments)
      : next_(arguments.begin()), end_(arguments.end()) {}

  TorchrunLine parse() {
    while (next_ != end_ && *next_ != "--" && reads_as_option(*next_)) {
      const std::string& word = *next_++;
      word.starts_with("--") ? take_long(word) : take_short(word);
    }
    // argparse drops the first --, if that stands just before or after the script.
    const bool has_dashes = next_ != end_ && *next_ == "--";
    line_.script.assign(next_ + (has_dashes ? 1 : 0), end_);
    if (!has_dashes && line_.script.size() > 1 && line_.script[1] == "--")
      line_.script.erase(line_.script.begin() + 1);

    line_.platoon = parse_command_line(platoon_words_);
    if (!line_.platoon.unknown_option.empty()) reject_unknown(line_.platoon.unknown_option);
    return std::move(line_);
  }

 private:
  void take_long(const std::string& word) {
    const std::size_t equals = word.find('=');
    const std::string flag = word.substr(0, equals);
    const Option* option = abbreviated_option(flag);
    if (option == nullptr) return take_platoons(word);
    take(*option, flag,
         equals == std::string::npos ? std::nullopt : std::optional(word.substr(equals + 1)));
  }

  // As in -m, -r3, -r=3 and -mr 3.
  void take_short(const std::string& word) {
    const std::string flag = word.substr(0, 2);
    const Option* option = option_spelled(flag, torchrun_options());
    if (option == nullptr) return take_platoons(word);
    if (word == flag) return take(*option, flag, std::nullopt);
    if (word[2] == '=') return take(*option, flag, word.substr(3));
    if (option->takes != Option::Takes::nothing) return take(*option, flag, word.substr(2));
    if (option_spelled("-" + word.substr(2, 1), torchrun_options()) == nullptr)
      reject_unknown(word.substr(0, word.find('=')));
    take(*option, flag, std::nullopt);
    take_short("-" + word.substr(2));
  }

  void take(const Option& option, const std::string& flag, std::optional<std::string> value) {
    if (option.takes == Option::Takes::nothing) {
      if (value) throw Error(fmt::format("{} takes no value", flag));
      value = "1";
    }
    if (option.name == "help") platoon_words_.emplace_back("--help");
    line_.values[option.name] = {value ? *value : take_value(option, flag), "command line", flag};
  }

  // The value is joined to its option, since a list such as that of -H would take the script too.
  void take_platoons(const std::string& word) {
    const Option* option = option_spelled(word, options());
    const bool needs_value = option != nullptr && option->takes != Option::Takes::nothing;
    platoon_words_.push_back(needs_value ? word + "=" + take_value(*option, word) : word);
  }

  std::string take_value(const Option& option, const std::string& flag) {
    if (next_ == end_ || (option.takes != Option::Takes::arguments && reads_as_option(*next_))) {
      throw Error(fmt::format("{} needs {}, and got nothing", flag, option.placeholder));
    }
    return *next_++;
  }

  [[noreturn]] static void reject_unknown(const std::string& flag) {
    std::vector<Option> known(torchrun_options().begin(), torchrun_options().end());
    known.insert(known.end(), options().begin(), options().end());
    reject_option(flag, known, "see --help, and put the script's own options after the script");
  }

  std::vector<std::string>::const_iterator next_;
  std::vector<std::string>::const_iterator end_;
  std::vector<std::string> platoon_words_;
  TorchrunLine line_;
};

}  // namespace

bool TorchrunLine::is_on(std::string_view name) const {
  return values.contains(name) &&
         parse_whole(values.at(name), 0, std::numeric_limits<int>::max()) != 0;
}

TorchrunLine parse_torchrun_line(const std::vector<std::string>& arguments) {
  return TorchrunParser(arguments).parse();
}

void add_pet_variables(TorchrunLine& line, const LaunchContext& context) {
  for (const Option& option : torchrun_options()) {
    const std::string name = pet_variable_of(option);
    const std::string value = variable(context, name);
    if (has_pet_variable(option) && !value.empty())
      line.values.insert({option.name, {value, name}});
  }
}

bool is_torchrun_variable(const std::string& name) {
  return name == kOwnPythonVariable ||
         (name.starts_with("PET_") &&
          std::ranges::any_of(torchrun_options(), [&name](const Option& option) {
            return pet_variable_of(option) == name;
          }));
}

int parse_whole(const Word& word, int least, int most) {
  std::string_view text = trim(word.text);
  if (text.starts_with('+')) text.remove_prefix(1);
  const std::optional<int> number = parse_number<int>(text);
  if (number && *number >= least && *number <= most) return *number;
  reject(word, most == std::numeric_limits<int>::max()
                   ? fmt::format("is not a whole number of {} or more", least)
                   : fmt::format("is not a whole number from {} to {}", least, most));
}

}  // namespace platoon::config
