#pragma once

// Finds the rc files, merges them, and expands %(name)s in their values.

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "config/context.hpp"
#include "config/limits.hpp"
#include "config/rc/ini.hpp"
#include "config/words.hpp"

namespace platoon::config {

struct RcEntry : IniEntry {
  std::string file;
  int layer = 0;             // the file's place among those read, from 1 for the lowest
  bool is_variable = false;  // of [env] or [env HOST], where # starts no comment

  std::string source(std::size_t line_of_value = 0) const;
};

struct RcSection {
  std::string source;  // of its header, in the highest file that has it
  std::map<std::string, RcEntry> entries;
};

// ~/.platoonrc, ./.platoonrc and the files of PLATOONRC, merged key by key as one ConfigParser
// of Python's merges the files that it reads.
class RcFiles {
 public:
  // Throws Error.
  RcFiles(const LaunchContext& context, Warn warn);

  // By name, in lower case. [DEFAULT] is not among them.
  const std::map<std::string, RcSection>& sections() const { return sections_; }
  const RcSection* section(const std::string& name) const;
  const RcSection& defaults() const { return defaults_; }

  // The entry of `section`, else that of [DEFAULT], else null.
  const RcEntry* find(const RcSection& section, const std::string& key) const;

  // The value of `entry` with each %(name)s replaced as seen from `section`, and without
  // comments; as written if it does not interpolate. These throw Error.
  Word read(const RcSection& section, const RcEntry& entry);
  std::vector<Word> read_list(const RcSection& section, const RcEntry& entry);

 private:
  struct Expansion;

  void merge(const Word& path, int layer, const LaunchContext& context);
  const RcEntry* referent(const RcSection& section, std::string_view name) const;
  Word expand(const RcSection& section, const RcEntry& entry, bool is_list);
  void count_bytes(const std::string& text, const Expansion& expansion);
  bool interpolate_name(std::string_view name, int depth, Expansion& expansion);
  bool interpolate(std::string_view text, int depth, Expansion& expansion);

  Warn warn_;
  std::map<std::string, RcSection> sections_;
  RcSection defaults_;
  Environment built_in_;
  std::size_t bytes_left_ = kMaxInterpolatedBytes;
};

}  // namespace platoon::config
