#pragma once

// A job's log folder, and the names of the logs in it. The job follows a folder that is moved, and
// makes one again that is removed.

#include <string>
#include <string_view>

#include "base/fd.hpp"
#include "launcher/job/roster.hpp"
#include "launcher/watch/tracked_folder.hpp"

namespace platoon::launcher {

class LogFolder {
 public:
  // Makes LOG_DIR/NAME/DATE_TIME, never one that exists, and points `latest` at it. Throws.
  LogFolder(const std::string& log_dir, const std::string& name);
  // Takes the folder that a queue has chosen, and makes it if need be.
  explicit LogFolder(const std::string& path);

  // Where it is now, or would be made again.
  const std::string& path() { return folder_.path(); }

  // Opens a log to append to it, and makes it if need be. Throws std::system_error.
  Fd open_log(const std::string& name);
  // Replaces job.json, in one step if the folder allows. Throws std::system_error.
  void write_record(std::string text);
  // Replaces any other file in one step. Throws std::system_error.
  void replace_file(const std::string& name, std::string_view text);

 private:
  void restore();
  bool replace_record();

  watch::TrackedFolder folder_;
  std::string record_;  // kept to put job.json back
  Fd record_file_;
};

// Gives each worker a log of its own, named after its device. Restarts get a folder each.
void name_logs(Roster& roster);

}  // namespace platoon::launcher
