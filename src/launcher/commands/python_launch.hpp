#pragma once

// What the Python package's `launch` asks of the command beside it. Both requests are private to
// that package, and may change with it.

#include <string>
#include <string_view>
#include <vector>

namespace platoon::launcher {

inline constexpr std::string_view kOptionsRequest = "__options";
inline constexpr std::string_view kLaunchRequest = "__launch";

// Prints a JSON object with the `placeholder` of each option of `platoon run`, and what it `takes`.
int print_option_table();

// `platoon run`, which stops as for SIGTERM when its parent dies. `arguments` are the parent's pid
// and a socket's descriptor. The socket brings the command line, with a null between words, because
// any user can read the real one.
int launch_for_python(const std::vector<std::string>& arguments);

}  // namespace platoon::launcher
