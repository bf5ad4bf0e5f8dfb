#pragma once

// Makes a job's log folder, and names and creates the files in it.

#include <string>

#include "base/fd.hpp"
#include "launcher/job/roster.hpp"

namespace platoon::launcher {

// Makes LOG_DIR/NAME/DATE_TIME, never one that exists, and points `latest` at it. Throws.
std::string create_log_folder(const std::string& log_dir, const std::string& name);

// Gives each worker a log of its own, named after its device. Restarts get a folder each.
void name_logs(Roster& roster);

// Makes the file and its folder, and never opens one that exists. Throws.
Fd create_log_file(const std::string& path);

}  // namespace platoon::launcher
