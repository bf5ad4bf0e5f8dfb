#include "config/planning/layers.hpp"

#include <algorithm>
#include <set>
#include <stdexcept>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/context.hpp"
#include "config/device_list.hpp"
#include "config/messages.hpp"
#include "config/options.hpp"

namespace platoon::config {
namespace {

// A single value is not split, so that a path may hold spaces and commas. It still takes the
// trailing comment and the quotes that people write around the entries of a list.
Word single_value(const Word& word) {
  std::string_view text = trim(word.text);
  if (text.find('\n') != std::string_view::npos) {
    reject(word, "runs over several lines; indent a key no more than the key above it");
  }
  if (text.starts_with("\u201c") || text.starts_with("\u2018") || text.starts_with("\u201e")) {
    reject(word, "starts with a curly quote; retype the quotes as straight ones");
  }
  if (text.starts_with('"') || text.starts_with('\'') || text.starts_with('#')) {
    const std::vector<Word> words = split_list(word);
    if (words.size() > 1) reject(word, "has text after its closing quote; quote all of it");
    return {words.empty() ? "" : words.front().text, word.source};
  }
  text = trim(text.substr(0, std::min(text.find(" #"), text.find("\t#"))));
  return {std::string(text), word.source};
}

// The names that the values of `section` and [DEFAULT] refer to.
std::set<std::string> referenced_keys(const RcSection& section, const RcFiles& files) {
  std::set<std::string> keys;
  for (const RcSection* scope : {&section, &files.defaults()}) {
    for (const auto& [key, entry] : scope->entries) {
      for (const std::string& part : split(entry.value, '%')) {
        if (part.starts_with('(')) keys.insert(to_lower(part.substr(1, part.find(')') - 1)));
      }
    }
  }
  return keys;
}

std::string advice_on_key(const std::string& key) {
  if (key == "devices" || key == "env") return fmt::format("use the section [{}]", key);
  if (find_option(key) != nullptr) return fmt::format("give --{} on the command line", key);
  std::vector<std::string> known;
  for (const Option& option : options()) {
    if (option.is_lasting()) known.emplace_back(option.name);
  }
  const std::string meant = nearest(key, known);
  return meant.empty() ? fmt::format("the keys are {}", join(known, ", "))
                       : fmt::format("did you mean '{}'?", meant);
}

bool is_key(const std::string& key) {
  const Option* option = find_option(key);
  return option != nullptr && option->is_lasting();
}

void warn_of_unused_keys(const RcFiles& files, const Warn& warn) {
  const RcSection* section = files.section("platoon");
  if (section == nullptr) {
    for (const auto& [key, entry] : files.defaults().entries) {
      if (!is_key(key)) continue;
      warn(fmt::format("{}: '{}' is ignored, as there is no [platoon] section to inherit it",
                       entry.source(), key));
    }
    return;
  }
  const std::set<std::string> referenced = referenced_keys(*section, files);
  for (const auto& [key, entry] : section->entries) {
    if (is_key(key) || referenced.contains(key)) continue;
    warn(fmt::format("{}: unknown key {} is ignored; {}", entry.source(), quote(key),
                     advice_on_key(key)));
  }
}

// A line that is added to the end of a file lands in whichever section is last.
void warn_of_misplaced_keys(const RcFiles& files, const Warn& warn) {
  for (const auto& [name, section] : files.sections()) {
    if (name != "devices" && !holds_variables(name)) continue;
    const std::set<std::string> referenced = referenced_keys(section, files);
    for (const auto& [key, entry] : section.entries) {
      // A host may be called cpu or sync.
      const bool is_host = name == "devices" && parse_device(entry.value.substr(
                                                    0, entry.value.find_first_of(",[ \t\n")));
      if (!is_key(key) || is_host || referenced.contains(key)) continue;
      warn(fmt::format("{}: '{}' sets no option in [{}]; move it to [platoon]", entry.source(), key,
                       printable(name)));
    }
  }
}

void warn_of_unknown_sections(const RcFiles& files, const Warn& warn) {
  for (const auto& [name, section] : files.sections()) {
    if (name == "platoon" || name == "devices" || holds_variables(name)) continue;
    const std::string meant = nearest(name, {"platoon", "devices", "env", "default"});
    warn(fmt::format("{}: unknown section {} is ignored; {}", section.source, quote(name),
                     meant.empty() ? "the sections are [platoon], [devices], [env] and [env HOST]"
                                   : fmt::format("did you mean [{}]?", meant)));
  }
}

}  // namespace

Layers::Layers(const CommandLine& line, const LaunchContext& context, const Warn& warn)
    : line_(line), context_(context), files_(context, warn) {
  warn_of_unknown_sections(files_, warn);
  warn_of_unused_keys(files_, warn);
  warn_of_misplaced_keys(files_, warn);
}

OptionValue Layers::find(std::string_view name) {
  const auto [found, is_new] = found_.try_emplace(std::string(name));
  if (is_new) found->second = look_up(name);
  return found->second;
}

OptionValue Layers::look_up(std::string_view name) {
  const Option* option = find_option(name, sweep_options());
  if (option == nullptr) throw std::logic_error(fmt::format("no option is named {}", name));
  if (line_.has(name)) return {line_.values(name), kFlagLayer};
  if (!option->is_lasting()) return {};
  const bool is_list =
      option->takes == Option::Takes::list || option->takes == Option::Takes::one_each;

  const std::string variable_name = option->variable_name();
  const Word value{std::string(trim(variable(context_, variable_name))), variable_name};
  if (!value.text.empty()) {
    OptionValue given{is_list ? split_list(value) : std::vector{value}, kVariableLayer};
    if (given) return given;
  }

  const RcSection* section = files_.section("platoon");
  const RcEntry* entry = section != nullptr ? files_.find(*section, std::string(name)) : nullptr;
  if (entry == nullptr) return {};
  if (is_list) return {files_.read_list(*section, *entry), entry->layer};
  const Word word = single_value(files_.read(*section, *entry));
  return {word.text.empty() ? std::vector<Word>() : std::vector{word}, entry->layer};
}

}  // namespace platoon::config
