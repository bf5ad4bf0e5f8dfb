#pragma once

// Unpacks a snapshot, and finds later how a job has changed the result.

#include <ctime>
#include <string>
#include <vector>

#include "agent/snapshots/project_links.hpp"

namespace platoon::agent {

struct UnpackedSnapshot {
  const link::SnapshotFile& file;
  const EntriesByPath& entries;
  std::string real;
  std::string copy;
};

// Makes the folder `copy`, whose files all get the time `modified`. Throws std::runtime_error.
void unpack(const UnpackedSnapshot& snapshot, std::time_t modified);

struct CopyChanges {
  // The files that are new or have other content. Those beside the project's folder begin with ../
  std::vector<std::string> written;
  std::vector<std::string> links;  // to the real project, as whole paths
  bool is_altered = false;         // in a way that holds no result, as by a removal or a chmod
};

// A file counts as untouched, and is not read, only if both its times say so: a job can restore the
// first, and the second can be coarser than the time that a job takes to start.
struct UnpackTimes {
  std::time_t modified = 0;
  timespec finished{};
};

// Throws std::runtime_error if it cannot tell.
CopyChanges find_changes(const UnpackedSnapshot& snapshot, const UnpackTimes& times,
                         bool may_be_shared);

// The folder beside the project's in which Platoon keeps its own files.
inline constexpr const char* kOwnFolder = ".platoon";

}  // namespace platoon::agent
