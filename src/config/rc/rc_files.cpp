#include "config/rc/rc_files.hpp"

#include <unistd.h>

#include <algorithm>
#include <optional>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/context.hpp"
#include "config/error.hpp"
#include "config/messages.hpp"

namespace platoon::config {
namespace {

constexpr int kMaxReferenceDepth = 10;  // configparser's

Environment built_in_names(const LaunchContext& context) {
  Environment names{{"pid", std::to_string(context.pid)}};
  for (const char* name : {"USER", "LSCRATCH", "TMPDIR", "TEMP", "TMP"}) {
    names[to_lower(name)] = variable(context, name);
  }
  if (!context.environment.contains("USER")) {
    names["user"] = split(variable(context, "HOME"), '/').back();
  }
  return names;
}

// The rc files that exist, from the lowest precedence to the highest.
std::vector<Word> find_files(const LaunchContext& context, const Warn& warn) {
  std::vector<Word> paths;
  const auto add = [&](const Word& path) {
    const bool exists = ::access(local_path(path, context).c_str(), F_OK) == 0;
    if (exists) paths.push_back(path);
    return exists;
  };
  if (!variable(context, "HOME").empty()) add({"~/.platoonrc", "home folder"});
  add({".platoonrc", "working folder"});
  for (const std::string& path : split(variable(context, "PLATOONRC"), ':')) {
    if (!path.empty() && !add({path, "PLATOONRC"})) {
      warn(fmt::format("PLATOONRC: {} does not exist, and is skipped", quote(path)));
    }
  }
  return paths;
}

// The name in the %(name)s that `text` starts with.
std::optional<std::string_view> reference_at(std::string_view text) {
  if (!text.starts_with("%(")) return std::nullopt;
  const std::size_t close = text.find(')');
  if (close == std::string_view::npos || close == 2 || !text.substr(close).starts_with(")s")) {
    return std::nullopt;
  }
  return text.substr(2, close - 2);
}

}  // namespace

std::string RcEntry::source(std::size_t line_of_value) const {
  return fmt::format("{}:{}", file, lines.at(line_of_value));
}

RcFiles::RcFiles(const LaunchContext& context, Warn warn)
    : warn_(std::move(warn)), built_in_(built_in_names(context)) {
  int layer = 0;
  for (const Word& path : find_files(context, warn_)) merge(path, ++layer, context);
}

void RcFiles::merge(const Word& path, int layer, const LaunchContext& context) {
  const std::string file = printable(path.text);
  std::map<std::string, int> header_lines;
  for (IniSection& parsed : parse_ini(read_text(path, context), file, warn_)) {
    const bool is_default = parsed.name == "default";
    RcSection& merged = is_default ? defaults_ : sections_[parsed.name];
    merged.source = fmt::format("{}:{}", file, parsed.line);
    const auto [first, is_new] = header_lines.emplace(parsed.name, parsed.line);
    if (!is_new && !is_default) {
      reject({fmt::format("[{}]", parsed.name), merged.source},
             fmt::format("already began on line {}; join the two sections", first->second));
    }
    for (IniEntry& parsed_entry : parsed.entries) {
      RcEntry entry{std::move(parsed_entry), file, layer};
      RcEntry& slot = merged.entries[entry.key];
      if (slot.layer == layer) {
        reject({entry.key, entry.source()},
               fmt::format("is already set on line {}; keep one of the two", slot.lines.front()));
      }
      slot = std::move(entry);
    }
  }
}

const RcSection* RcFiles::section(const std::string& name) const {
  const auto found = sections_.find(name);
  return found == sections_.end() ? nullptr : &found->second;
}

const RcEntry* RcFiles::find(const RcSection& section, const std::string& key) const {
  for (const RcSection* scope : {&section, &defaults_}) {
    const auto found = scope->entries.find(key);
    if (found != scope->entries.end()) return &found->second;
  }
  return nullptr;
}

const std::string* RcFiles::referent(const RcSection& section, std::string_view name) const {
  // Only the keys of [env] sections can be found by a name that is not in lower case.
  const auto exact = section.entries.find(std::string(name));
  if (exact != section.entries.end()) return &exact->second.value;
  const std::string key = to_lower(name);
  if (const RcEntry* entry = find(section, key)) return &entry->value;
  const auto found = built_in_.find(key);
  return found == built_in_.end() ? nullptr : &found->second;
}

struct RcFiles::Expansion {
  const RcSection& section;
  const RcEntry& entry;
  std::string text;
  std::string problem;  // empty for a lone %, which is often intended, as in NCCL's %h
  std::string unset;    // a built-in name that was used and has no value
};

bool RcFiles::interpolate(std::string_view text, int depth, Expansion& expansion) {
  // The limit is on the text read, not the text produced, so that it also stops references that
  // multiply but expand to nothing.
  if (text.size() > bytes_left_) {
    reject({expansion.entry.key, expansion.entry.source()},
           fmt::format("goes past the limit of {} MiB for expanding %(name)s; nest fewer of them",
                       kMaxInterpolatedBytes >> 20));
  }
  bytes_left_ -= text.size();
  for (std::size_t percent = 0; (percent = text.find('%')) != std::string_view::npos;) {
    if (depth > kMaxReferenceDepth) {
      expansion.problem =
          fmt::format("its references loop, or nest more than {} deep", kMaxReferenceDepth);
      return false;
    }
    expansion.text += text.substr(0, percent);
    text.remove_prefix(percent);
    if (text.starts_with("%%")) {
      expansion.text += '%';
      text.remove_prefix(2);
      continue;
    }
    const std::optional<std::string_view> name = reference_at(text);
    if (!name) return false;
    const std::string* value = referent(expansion.section, *name);
    if (value == nullptr) {
      expansion.problem = fmt::format("it refers to {}, which is not set", quote(*name));
      return false;
    }
    // An unset built-in name such as LSCRATCH expands to nothing, as in the Python Platoon, but
    // gets a warning.
    const auto built_in = built_in_.find(to_lower(*name));
    if (built_in != built_in_.end() && value == &built_in->second && value->empty()) {
      expansion.unset = *name;
    }
    if (!interpolate(*value, depth + 1, expansion)) return false;
    text.remove_prefix(name->size() + std::string_view("%()s").size());
  }
  expansion.text += text;
  return true;
}

Word RcFiles::read(const RcSection& section, const RcEntry& entry) {
  Expansion expansion{section, entry};
  if (interpolate(entry.value, 1, expansion)) {
    if (!expansion.unset.empty()) {
      warn_(fmt::format("{}: {} is not set, and stands for nothing in the value of {}",
                        entry.source(), quote(expansion.unset), quote(entry.key)));
    }
    return {std::move(expansion.text), entry.source()};
  }
  if (!expansion.problem.empty()) {
    warn_(fmt::format("{}: the value of {} is taken as written: {}", entry.source(),
                      quote(entry.key), expansion.problem));
  }
  return {entry.value, entry.source()};
}

std::vector<Word> RcFiles::read_list(const RcSection& section, const RcEntry& entry) {
  const Word list = read(section, entry);
  // If a reference has added lines, they no longer match the file's, and the key's line is given as
  // the source of every word.
  const auto breaks =
      static_cast<std::size_t>(std::count(list.text.begin(), list.text.end(), '\n'));
  std::vector<std::string> line_sources;
  if (breaks + 1 == entry.lines.size() && breaks < kMaxListEntries) {
    for (std::size_t i = 0; i <= breaks; ++i) line_sources.push_back(entry.source(i));
  }
  return split_list(list, line_sources);
}

}  // namespace platoon::config
