#pragma once

// Shell completion. The scripts in share/completion call the launcher to learn what may come next
// on a command line.

#include <string>
#include <string_view>
#include <vector>

namespace platoon::launcher {

// The first argument of such a call. It is private to those scripts, and may change with them.
inline constexpr std::string_view kCompletionRequest = "__complete";

// `words` are those after the program's name, unquoted, up to the cursor. `page` is the program's:
// platoon or run. Returns the exit code, and prints:
//
//   line 1  What to offer: `words`, `files`, `folders` or `commands`; or `program N`, where
//           the last N words are the command line of another program.
//   line 2  The start of the last word that stays as it is, such as `--hosts=a,`.
//   then    For `words`, one a line, each with a tab and what it means. The shell picks those that
//           match, and quotes them.
int complete(std::string_view page, const std::vector<std::string>& words);

}  // namespace platoon::launcher
