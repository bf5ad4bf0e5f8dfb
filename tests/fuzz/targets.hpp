#pragma once

#include <cstdlib>
#include <map>
#include <string>
#include <string_view>
#include <vector>

// The readers of input that Platoon did not write. Each takes any bytes, and may only refuse them
// in the way that its callers expect: anything else, such as another exception, is a finding.
namespace platoon::fuzz {

struct Target {
  void (*run)(std::string_view input);
  std::vector<std::string> (*examples)();  // well-formed inputs to start from
};

Target link_target();
Target controller_target();
Target hosts_target();
Target output_target();
Target stacks_target();
Target launch_target();
Target records_target();

inline std::map<std::string, Target> targets() {
  return {{"link", link_target()},      {"controller", controller_target()},
          {"hosts", hosts_target()},    {"output", output_target()},
          {"stacks", stacks_target()},  {"launch", launch_target()},
          {"records", records_target()}};
}

inline void require(bool holds) {
  if (!holds) std::abort();
}

}  // namespace platoon::fuzz
