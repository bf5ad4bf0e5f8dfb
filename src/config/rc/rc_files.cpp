#include "config/rc/rc_files.hpp"

#include <unistd.h>

#include <algorithm>
#include <optional>
#include <utility>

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
    const bool exists = file_exists(path, context);
    if (exists) paths.push_back(path);
    return exists;
  };
  const auto add_usual = [&](const Word& path) {
    // Windows' editors add the extension, and its file manager hides it.
    if (!add(path) && ::access((local_path(path, context) + ".txt").c_str(), F_OK) == 0) {
      warn(fmt::format("{0}.txt is not read; rename it to {0}", path.text));
    }
  };
  if (!variable(context, "HOME").empty()) add_usual({"~/.platoonrc", "home folder"});
  add_usual({".platoonrc", "working folder"});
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

// The value less its # comments and the spaces before them. They must go before interpolation: a
// comment would swallow what follows the reference, and a % in it would spoil the whole value. In a
// list, quotes and # count anywhere, as for shlex; in a single value, only at the start of a word.
std::string uncommented(const RcEntry& entry, bool is_list) {
  const std::string& value = entry.value;
  if (entry.is_variable) return value;
  std::string kept;
  std::size_t spaces = 0;  // those at the end of `kept`, outside quotes
  char open_quote = 0;
  for (std::size_t i = 0; i < value.size(); ++i) {
    const char c = value[i];
    const bool counts =
        open_quote == 0 && (is_list || i == 0 || spaces > 0 || value[i - 1] == '\n');
    if (counts && c == '#') {
      kept.resize(kept.size() - std::exchange(spaces, 0));
      i = std::min(value.find('\n', i), value.size()) - 1;
      continue;
    }
    kept += c;
    spaces = open_quote == 0 && (c == ' ' || c == '\t') ? spaces + 1 : 0;
    if (c == '\\' && (open_quote == '"' || (is_list && open_quote == 0))) {
      kept.append(value, ++i, 1);
    } else if (c == open_quote) {
      open_quote = 0;
    } else if (counts && (c == '"' || c == '\'')) {
      open_quote = c;
    }
  }
  return kept;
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
      RcEntry entry{std::move(parsed_entry), file, layer, holds_variables(parsed.name)};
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

const RcEntry* RcFiles::referent(const RcSection& section, std::string_view name) const {
  // Only the keys of [env] sections can be found by a name that is not in lower case.
  const auto exact = section.entries.find(std::string(name));
  return exact != section.entries.end() ? &exact->second : find(section, to_lower(name));
}

struct RcFiles::Expansion {
  const RcSection& section;
  const RcEntry& entry;
  bool is_list;
  std::string text;
  std::string problem;  // empty for a lone %, which is often intended, as in NCCL's %h
  std::string unset;    // a built-in name that was used and has no value
};

// The limit is on the text read, not the text produced, so that it also stops references that
// multiply but expand to nothing.
void RcFiles::count_bytes(const std::string& text, const Expansion& expansion) {
  if (text.size() > bytes_left_) {
    reject({expansion.entry.key, expansion.entry.source()},
           fmt::format("goes past the limit of {} MiB for expanding %(name)s; nest fewer of them",
                       kMaxInterpolatedBytes >> 20));
  }
  bytes_left_ -= text.size();
}

bool RcFiles::interpolate_name(std::string_view name, int depth, Expansion& expansion) {
  if (const RcEntry* entry = referent(expansion.section, name)) {
    count_bytes(entry->value, expansion);
    return interpolate(uncommented(*entry, expansion.is_list), depth, expansion);
  }
  const auto built_in = built_in_.find(to_lower(name));
  if (built_in == built_in_.end()) {
    expansion.problem = fmt::format("it refers to {}, which is not set", quote(name));
    return false;
  }
  // An unset built-in name such as LSCRATCH expands to nothing, as in the Python Platoon, but gets
  // a warning.
  if (built_in->second.empty()) expansion.unset = name;
  count_bytes(built_in->second, expansion);
  return interpolate(built_in->second, depth, expansion);
}

bool RcFiles::interpolate(std::string_view text, int depth, Expansion& expansion) {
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
    if (!name || !interpolate_name(*name, depth + 1, expansion)) return false;
    text.remove_prefix(name->size() + std::string_view("%()s").size());
  }
  expansion.text += text;
  return true;
}

Word RcFiles::read(const RcSection& section, const RcEntry& entry) {
  return expand(section, entry, /*is_list=*/false);
}

Word RcFiles::expand(const RcSection& section, const RcEntry& entry, bool is_list) {
  Expansion expansion{section, entry, is_list};
  count_bytes(entry.value, expansion);
  if (interpolate(uncommented(entry, is_list), 1, expansion)) {
    if (!expansion.unset.empty()) {
      warn_(fmt::format("{}: {} is not set, and stands for nothing in the value of {}",
                        entry.source(), quote(expansion.unset), quote(entry.key)));
    }
    if (!is_utf8(expansion.text)) {
      warn_(fmt::format(
          "{}: the value of {} is not UTF-8, and is used as it is; save the file as UTF-8",
          entry.source(), quote(entry.key)));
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
  const Word list = expand(section, entry, /*is_list=*/true);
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
