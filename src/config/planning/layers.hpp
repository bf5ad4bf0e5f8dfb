#pragma once

// Looks an option up in each place that can set it. Each place is a layer, and the highest wins:
// the command line, the PLATOON_ variables, then the rc files from last read to first.

#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/command_line.hpp"
#include "config/context.hpp"
#include "config/rc/rc_files.hpp"

namespace platoon::config {

// The numbers of the layers. Those of the rc files count up from 1.
inline constexpr int kFlagLayer = std::numeric_limits<int>::max();
inline constexpr int kVariableLayer = kFlagLayer - 1;
inline constexpr int kAllocationLayer = kVariableLayer - 1;  // for the hosts alone

// An option's value, from the highest layer that sets it.
struct OptionValue {
  std::vector<Word> words;  // none where an rc file clears the option with an empty value
  int layer = 0;            // 0 where no layer sets it

  explicit operator bool() const { return !words.empty(); }
  const Word& last() const { return words.back(); }
};

class Layers {
 public:
  // Reads the rc files, and warns of unknown sections and keys. Throws Error.
  Layers(const CommandLine& line, const LaunchContext& context, const Warn& warn);

  // `name` is that of a row of options(). Throws Error.
  OptionValue find(std::string_view name);

  // From now on no layer sets `name`, since another option has overruled it.
  void overrule(std::string_view name) { found_[std::string(name)] = {}; }

  RcFiles& files() { return files_; }

 private:
  OptionValue look_up(std::string_view name);

  const CommandLine& line_;
  const LaunchContext& context_;
  RcFiles files_;
  std::map<std::string, OptionValue> found_;
};

}  // namespace platoon::config
