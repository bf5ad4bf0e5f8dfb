#include "config/command_line.hpp"

#include <algorithm>

#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>
#include <fmt/core.h>

#include "base/text.hpp"
#include "config/error.hpp"
#include "config/messages.hpp"
#include "config/unknown_option.hpp"

namespace platoon::config {
namespace {

namespace po = boost::program_options;

constexpr std::string_view kNo = "no-";
constexpr const char* kSource = "command line";

// Options cannot be abbreviated, since a new option could make a user's abbreviation ambiguous.
constexpr int kStyle = po::command_line_style::unix_style &
                       ~po::command_line_style::allow_guessing &
                       ~po::command_line_style::allow_sticky;

std::string_view before_equals(std::string_view token) { return token.substr(0, token.find('=')); }

po::options_description describe_options(OptionTable known) {
  po::options_description description;
  for (const Option& option : known) {
    std::string names(option.name);
    if (option.has_no_form()) description.add_options()((std::string(kNo) + names).c_str(), "");
    if (option.letter != 0) names += {',', option.letter};
    description.add_options()(names.c_str(),
                              new po::untyped_value(option.takes == Option::Takes::nothing), "");
  }
  return description;
}

// Whether `flag` is a long option with one dash, like -name or mpirun's -np, and not a letter with
// its value attached.
bool is_one_dash_word(std::string_view flag, OptionTable known) {
  if (flag.size() <= 2 || !flag.starts_with('-')) return false;
  const Option* letter = option_spelled(flag.substr(0, 2), known);
  return (letter != nullptr && letter->takes == Option::Takes::nothing) ||
         find_option(flag.substr(1), known) != nullptr || is_foreign_option(flag, known);
}

// Parses the forms that Boost would misread: -n=4, an empty value after =, a value of -w that looks
// like an option, and a long option with one dash, which is passed on whole as unknown.
std::vector<po::option> parse_special_forms(std::vector<std::string>& tokens, OptionTable known) {
  const std::string& token = tokens.front();
  const std::string_view flag = before_equals(token);
  const Option* option = option_spelled(flag, known);
  const bool takes_value = option != nullptr && option->takes != Option::Takes::nothing;
  po::option parsed;
  parsed.original_tokens = {token};
  if (takes_value && flag.size() < token.size()) {
    parsed.value = {token.substr(flag.size() + 1)};
  } else if (takes_value && option->takes == Option::Takes::arguments && tokens.size() > 1) {
    parsed.value = {tokens[1]};
    parsed.original_tokens.push_back(tokens[1]);
  } else if (!is_one_dash_word(flag, known)) {
    return {};
  }
  parsed.string_key = takes_value ? option->name : flag;
  tokens.erase(tokens.begin(), tokens.begin() + std::ssize(parsed.original_tokens));
  return {parsed};
}

std::vector<po::option> tokenise(const std::vector<std::string>& arguments, OptionTable known) {
  const po::options_description description = describe_options(known);
  try {
    return po::command_line_parser(arguments)
        .options(description)
        .style(kStyle)
        .extra_style_parser([known](auto& tokens) { return parse_special_forms(tokens, known); })
        .allow_unregistered()
        .run()
        .options;
  } catch (const po::error& error) {
    throw Error(fmt::format("{}; see --help", printable(error.what())));
  }
}

void add_value(const Option& option, const Word& value, CommandLine& line) {
  std::vector<Word>& values = line.flags[option.name];
  const std::size_t before = values.size();
  if (option.takes == Option::Takes::list) {
    for (Word& word : split_list(value)) values.push_back(std::move(word));
  } else if (!value.text.empty() || option.takes == Option::Takes::arguments) {
    values.push_back(value);
  }
  // An empty value is harmless in a list that has others. Otherwise it is probably a shell variable
  // that was not set.
  if (values.size() == before && (before == 0 || option.takes != Option::Takes::list)) {
    throw Error(fmt::format("{} needs {}, and got nothing", value.flag, option.placeholder));
  }
}

// Boost takes the next argument for a value even if it is an option, as in `--name --dry-run`.
void check_is_value(const Option& option, const Word& value) {
  if (option.takes != Option::Takes::arguments && value.text.size() > 1 &&
      value.text.starts_with('-') && !parse_number<double>(value.text)) {
    throw Error(fmt::format("{} needs {}, but {} reads as an option", value.flag,
                            option.placeholder, quote(before_equals(value.text))));
  }
}

// Returns the option if the arguments after this one may continue its list.
const Option* add_option(const po::option& parsed, OptionTable known, CommandLine& line) {
  const std::string& key = parsed.string_key;
  const Option* option = find_option(key, known);
  const bool is_negated = option == nullptr;
  if (is_negated) option = find_option(key.substr(kNo.size()), known);

  Word value{is_negated ? "no" : "yes", kSource, fmt::format("--{}", key)};
  if (option->takes != Option::Takes::nothing) value.text = parsed.value.at(0);
  const bool is_detached = parsed.original_tokens.size() > 1;
  if (is_detached) check_is_value(*option, value);
  add_value(*option, value, line);
  return is_detached && option->takes == Option::Takes::list ? option : nullptr;
}

}  // namespace

const std::vector<Word>& CommandLine::values(std::string_view name) const {
  static const std::vector<Word> none;
  const auto found = flags.find(name);
  return found == flags.end() ? none : found->second;
}

CommandLine parse_command_line(const std::vector<std::string>& arguments, OptionTable known) {
  CommandLine line;
  const auto dashes = std::find(arguments.begin(), arguments.end(), "--");
  if (dashes != arguments.end()) line.after_dashes.emplace(dashes + 1, arguments.end());

  const Option* open_list = nullptr;
  for (const po::option& parsed : tokenise({arguments.begin(), dashes}, known)) {
    if (parsed.unregistered) {
      line.unknown_option = before_equals(parsed.original_tokens.at(0));
      break;
    }
    if (!parsed.string_key.empty()) {
      open_list = add_option(parsed, known, line);
    } else if (open_list != nullptr) {
      line.end_of_list = {parsed.value.at(0), kSource, fmt::format("--{}", open_list->name)};
      add_value(*open_list, *line.end_of_list, line);
    } else {
      line.operands.push_back(parsed.value.at(0));
    }
  }
  return line;
}

}  // namespace platoon::config
