#include "config/planning/variables.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/error.hpp"
#include "config/hosts/host_list.hpp"

namespace platoon::config {
namespace {

using Positions = std::vector<std::size_t>;

// One setting of a variable, for some of the hosts.
struct Definition {
  std::string name;
  Word value;
  const Positions* hosts;
  // The highest wins. Compared in order: [env HOST] over [env], the file's layer, a single name
  // over a range or list, and the line.
  std::tuple<bool, int, bool, int> precedence;
};

bool is_variable_name(std::string_view name) {
  return is_name(name, "_") && !is_digits(name.substr(0, 1));
}

Positions hosts_of_section(const Word& names, HostIndex& index) {
  Positions hosts;
  for (const Word& word : split_list(names)) {
    for (const std::size_t host : index.find(word)) hosts.push_back(host);
  }
  return hosts;
}

void add_section(const RcSection& section, std::string_view host_names, const Positions& hosts,
                 RcFiles& files, std::vector<Definition>& definitions) {
  for (const auto& [name, entry] : section.entries) {
    if (!is_variable_name(name)) {
      // What follows a space may be a value that lost its =.
      reject({name.substr(0, name.find_first_of(" \t")), entry.source()},
             "does not start NAME = VALUE, with a name of letters, digits and '_'");
    }
    if (hosts.empty()) continue;
    const std::tuple precedence(!host_names.empty(), entry.layer, is_one_name(host_names),
                                entry.lines.front());
    definitions.push_back({name, files.read(section, entry), &hosts, precedence});
  }
}

void check_not_for_a_shell(const Definition& definition, const Warn& warn) {
  for (const std::string& name : {definition.name, std::string("HOME")}) {
    for (const std::string& reference : {"$" + name, "${" + name + "}"}) {
      if (definition.value.text.find(reference) == std::string::npos) continue;
      return warn(fmt::format(
          "{}: {} in {} is not expanded; write the value in full, or export it before the launch",
          definition.value.source, reference, definition.name));
    }
  }
}

// Elsewhere in an rc file the case of a key does not matter, but libraries read only capitals.
void check_case(const Definition& definition, const Warn& warn) {
  const std::string& name = definition.name;
  for (const std::string_view prefix : {"NCCL_", "CUDA_VISIBLE_", "CUDA_LAUNCH_", "GLOO_", "UCX_",
                                        "OMP_", "TORCH_NCCL_", "TORCH_DISTRIBUTED_"}) {
    if (name.starts_with(prefix) || !to_lower(name).starts_with(to_lower(prefix))) continue;
    warn(fmt::format("{}: names in [env] keep their case, so write {} in capitals",
                     definition.value.source, name));
  }
}

// A value keeps its quotes, its # and its further lines, which may have been meant otherwise.
void check_nothing_swallowed(const Definition& definition, const Warn& warn) {
  const std::vector<std::string> lines = split(definition.value.text, '\n');
  const std::string_view first = lines.front();
  if (first.size() > 1 && first.find_first_of("\"'") == 0 &&
      first.find(first.front(), 1) == first.size() - 1) {
    warn(fmt::format("{}: the quotes are part of {}; in [env], write a value without them",
                     definition.value.source, definition.name));
  }
  const std::size_t hash = std::min(first.find(" #"), first.find("\t#"));
  if (hash != std::string_view::npos && first.find_first_of("\"'") > hash) {
    warn(fmt::format(
        "{}: the # and what follows it are part of {}; in [env], start a comment with ;",
        definition.value.source, definition.name));
  }
  const auto is_setting = [](std::string_view line) {
    // The last line of a key in base64 ends with =.
    const std::size_t equals = line.find('=');
    return equals != std::string_view::npos && !line.ends_with('=') &&
           is_variable_name(trim(line.substr(0, equals)));
  };
  if (std::any_of(lines.begin() + 1, lines.end(), is_setting)) {
    warn(
        fmt::format("{}: the indented lines below {} are part of its value; indent a variable no "
                    "more than the one above it",
                    definition.value.source, definition.name));
  }
}

Definition parse_flag(const Word& word, const Positions& hosts) {
  const std::size_t equals = word.text.find('=');
  const std::string name = word.text.substr(0, equals);
  if (equals == std::string::npos) {
    throw Error(fmt::format(
        "{} needs NAME=VALUE, and got no =; the launcher's own variables reach the workers anyway",
        word.where()));
  }
  if (!is_variable_name(name)) {
    reject({name, word.source, word.flag}, "is not a variable's name; use letters, digits and '_'");
  }
  return {name, {word.text.substr(equals + 1), word.source}, &hosts};
}

// Every host holds its own copy, so a small file can ask for much memory.
void check_size(const std::vector<Definition>& definitions) {
  constexpr std::size_t kBytesPerCopy = 128;
  std::size_t bytes = 0;
  for (const auto& [name, value, hosts, precedence] : definitions) {
    bytes += (name.size() + value.text.size() + kBytesPerCopy) * hosts->size();
    if (bytes > kMaxEnvironmentBytes) {
      reject({name, value.source},
             fmt::format("goes past the limit of {} MiB of variables over all hosts",
                         kMaxEnvironmentBytes >> 20));
    }
  }
}

}  // namespace

void assign_variables(std::vector<Host>& hosts, Layers& layers, const LaunchContext& context,
                      const Warn& warn) {
  Positions everyone(hosts.size());
  std::iota(everyone.begin(), everyone.end(), 0);
  HostIndex index(hosts, context);
  std::map<std::string_view, Positions> named;  // by section

  std::vector<Definition> definitions;
  for (const auto& [header, section] : layers.files().sections()) {
    if (!holds_variables(header)) continue;
    const std::string names(trim(header.substr(std::string_view("env").size())));
    if (!names.empty()) named[header] = hosts_of_section({names, section.source}, index);
    add_section(section, names, names.empty() ? everyone : named[header], layers.files(),
                definitions);
  }
  for (const Definition& definition : definitions) {
    check_not_for_a_shell(definition, warn);
    check_case(definition, warn);
    check_nothing_swallowed(definition, warn);
  }
  std::sort(definitions.begin(), definitions.end(),
            [](const Definition& a, const Definition& b) { return a.precedence < b.precedence; });
  for (const Word& word : layers.find("env").words) {
    definitions.push_back(parse_flag(word, everyone));
  }

  check_size(definitions);
  for (const auto& [name, value, positions, precedence] : definitions) {
    for (const std::size_t host : *positions) hosts[host].env[name] = {value.text, value.source};
  }
}

}  // namespace platoon::config
