#pragma once

// The launcher's arguments, environment and folder as one value, and the reading of paths, files
// and tools' answers relative to them.

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/environment.hpp"
#include "config/words.hpp"

namespace platoon::config {

// The command that a launch was given to. Submissions store these numbers.
enum class Verb : std::uint8_t { run, submit, sweep, torchrun };

inline bool always_queues(Verb verb) { return verb == Verb::submit || verb == Verb::sweep; }

// Configuration files by their full path, as a launch has found them. Nothing: it did not exist.
using SavedFiles = std::map<std::string, std::optional<std::string>>;

// src/config reads nothing else of the process, so a test can make one up.
struct LaunchContext {
  std::vector<std::string> arguments;  // without the command's own name
  Environment environment;
  std::string working_folder;
  std::string host_name;
  int pid = 0;
  // Whether a name or address, in lower case, leads to this machine although it is not `host_name`.
  // It may be empty.
  std::function<bool(const std::string&)> is_own_name;
  Verb verb = Verb::run;
  // If set, a file that it has is taken from there, and any other is added as it is read. A queued
  // job thus gets the plan with which it was submitted.
  SavedFiles* files = nullptr;
  // The launch was loaded before, so the user's scripts and a sweep's table are not read again.
  bool is_repeated = false;
  // Whether a name has any address of this machine; nothing if it has none at all. It may be empty.
  std::function<std::optional<bool>(const std::string&)> resolves_here;
};

// The launcher's variable `name`; empty if it is unset.
inline std::string variable(const LaunchContext& context, const std::string& name) {
  return value_of(context.environment, name);
}

// Takes a warning, without "platoon: ". Each is passed on when it is found, so that a later error
// does not lose it.
using Warn = std::function<void(const std::string&)>;

// Whether `path` is ~ or starts with ~/. Throws Error for ~user.
bool starts_at_home(const Word& path);

// The absolute path on this host that `path` names. Throws Error.
std::string local_path(const Word& path, const LaunchContext& context);

bool file_exists(const Word& path, const LaunchContext& context);

// A text file, with each line ended by \n alone. Throws Error.
std::string read_text(const Word& path, const LaunchContext& context);

// Runs a program of the system and returns its output; nothing if it is missing or fails.
std::optional<std::string> tool_output(std::vector<std::string> command,
                                       const Environment& environment);

// Removes the first line from `text` and returns it, without its end.
std::string_view take_line(std::string_view& text);

}  // namespace platoon::config
