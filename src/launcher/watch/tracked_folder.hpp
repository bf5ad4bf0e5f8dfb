#pragma once

// Keeps track of a job's log folder, which people rename, move and remove while the job runs.

#include <string>

#include "base/fd.hpp"

namespace platoon::launcher::watch {

// Whether `path` has stopped leading to the open `file`. It is false if that cannot be told, as
// when the folder's permissions were taken away.
bool is_displaced(const Fd& file, const std::string& path);

class TrackedFolder {
 public:
  explicit TrackedFolder(std::string path);

  // Where the folder is now. Once it is removed, this is its first place, and whatever folder
  // appears there is tracked in its stead.
  const std::string& path();

 private:
  std::string first_path_;
  std::string path_;
  Fd handle_;
};

}  // namespace platoon::launcher::watch
