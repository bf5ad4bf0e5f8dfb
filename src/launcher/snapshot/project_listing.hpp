#pragma once

// Chooses what a snapshot holds. docs/snapshots.md has the rules.

#include <string>
#include <vector>

#include "base/environment.hpp"
#include "link/snapshot.hpp"
#include "link/snapshot_file.hpp"

namespace platoon::launcher {

// The paths have no symbolic link in them.
struct ProjectFolder {
  std::string top;
  std::string subfolder;              // where the workers start, within `top`
  bool is_in_work_tree = false;       // if so, git is asked what it ignores
  bool is_home = false;               // then its hidden files are no code, and some are keys
  std::vector<std::string> not_code;  // whole paths, which need not exist
};

struct ProjectListing {
  std::vector<link::SnapshotEntry> entries;
  std::vector<link::IgnoreRule> rules;
  std::vector<std::string> left_out;  // see link::ProjectSnapshot
};

// Reads no file but the ignore rules. Throws config::Error if the snapshot would be too large, and
// std::system_error if a folder cannot be read.
ProjectListing list_project(const ProjectFolder& project, const Environment& environment);

}  // namespace platoon::launcher
