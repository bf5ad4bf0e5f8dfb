#pragma once

#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/command_line.hpp"
#include "config/context.hpp"
#include "config/rc/rc_files.hpp"

namespace platoon::config {

// A higher layer outranks a lower. The rc files count up from 1.
inline constexpr int kFlagLayer = std::numeric_limits<int>::max();
inline constexpr int kVariableLayer = kFlagLayer - 1;
inline constexpr int kAllocationLayer = kVariableLayer - 1;  // for the hosts alone

// What the highest layer that sets an option says.
struct Given {
  std::vector<Word> words;  // none where an rc file clears the option with an empty value
  int layer = 0;            // 0 where no layer sets it

  explicit operator bool() const { return !words.empty(); }
  const Word& last() const { return words.back(); }
};

// The command line, the variables and the rc files, as one place to ask for an option.
class Layers {
 public:
  // Reads the rc files, and warns of what is in them to no purpose. Throws Error.
  Layers(const CommandLine& line, const Context& context, const Warn& warn);

  // `name` is that of a row of options(). Throws Error.
  Given find(std::string_view name);

  RcFiles& files() { return files_; }

 private:
  const CommandLine& line_;
  const Context& context_;
  RcFiles files_;
};

}  // namespace platoon::config
