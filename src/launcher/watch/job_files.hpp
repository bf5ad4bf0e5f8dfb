#pragma once

// The names that a running job and the commands that read its log folder must agree on.

#include <optional>
#include <string>

namespace platoon::launcher {

inline constexpr const char* kRecordFile = "job.json";
inline constexpr const char* kEventsFile = "events.jsonl";
inline constexpr const char* kLauncherLogFile = "launcher.log";

// What stands before each line of a process's output: "[node1:3]". The controller has no rank.
inline std::string label_of(const std::string& host, std::optional<int> rank) {
  return rank ? "[" + host + ":" + std::to_string(*rank) + "]" : "[controller]";
}

}  // namespace platoon::launcher
