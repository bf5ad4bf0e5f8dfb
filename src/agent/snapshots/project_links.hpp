#pragma once

// What joins a private copy to the real project on this host: symbolic links for the ignored paths,
// and the move of ignored folders that a job has made in their place.

#include <string>
#include <unordered_map>
#include <vector>

#include "link/snapshot.hpp"
#include "link/snapshot_file.hpp"

namespace platoon::agent {

using EntriesByPath = std::unordered_map<std::string, const link::SnapshotEntry*>;

struct ProjectLinks {
  const link::ProjectSnapshot& snapshot;
  const EntriesByPath& entries;
  std::string real;  // the project's top, which need not exist
  std::string copy;

  // Makes the links that are missing. Whatever is at a link's path already stays.
  void make() const;
  // Returns the folders that it has moved. One that would replace a file stays in the copy, whole.
  std::vector<std::string> move_ignored_folders() const;
};

// Whether a symbolic link at `path` within a copy has the form of those that `make` makes.
bool is_link_to_project(const std::string& path, const std::string& target);

}  // namespace platoon::agent
