#pragma once

#include <optional>
#include <string>

#include "base/fd.hpp"
#include "launcher/roster.hpp"

namespace platoon::launcher {

inline constexpr const char* kRecordFile = "job.json";
inline constexpr const char* kEventsFile = "events.jsonl";
inline constexpr const char* kWordsFile = "launcher.log";

// Makes LOG_DIR/NAME/DATE_TIME, never one that exists, and points `latest` at it. Throws.
std::string create_log_folder(const std::string& log_dir, const std::string& name);

// Gives each worker a log of its own, named after its device. Restarts get a folder each.
void name_logs(Roster& roster);

// "[node1:3]". No rank stands for the controller.
std::string label_of(const std::string& host, std::optional<int> rank);

// Makes the file and its folder, and never opens one that exists. Throws.
Fd create_log_file(const std::string& path);

}  // namespace platoon::launcher
