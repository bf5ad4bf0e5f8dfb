#pragma once

// A job's private copy of its project, in ~/.local/state/platoon/copies/NAME/PROJECT.
//
// The agents of one job may share that folder. It therefore appears in one step, each of them holds
// a shared lock on its record, and only the last to leave examines it. A copy that its job has not
// changed is handed to the next job with that snapshot, which then has no file to write.
//
// The methods block, and throw std::runtime_error.

#include <filesystem>
#include <string>

#include "agent/snapshots/copy_changes.hpp"
#include "link/snapshot.hpp"
#include "link/snapshot_file.hpp"

namespace platoon::agent {

class PrivateCopy {
 public:
  // `real` is the project's top on this host.
  PrivateCopy(link::SnapshotStore store, const std::string& snapshot_file,
              link::ProjectSnapshot snapshot, const std::string& name, std::string real);
  PrivateCopy(const PrivateCopy&) = delete;

  void open();
  link::CopyClosed close(bool may_be_shared);

  const link::ProjectSnapshot& snapshot() const { return snapshot_; }
  const EntriesByPath& entries() const { return entries_; }
  const std::string& real() const { return real_; }
  std::string folder() const { return folder_in(outer_); }
  std::string own_folder() const { return outer_ / kOwnFolder; }

 private:
  std::string folder_in(const std::filesystem::path& outer) const;
  std::string unused_prefix() const;
  bool take_unused();
  void make();
  std::vector<std::string> changed_through(const std::vector<std::string>& links) const;

  link::SnapshotStore store_;
  bool is_received_;  // from a launcher that has another file system
  link::SnapshotFile file_;
  link::ProjectSnapshot snapshot_;
  EntriesByPath entries_;
  std::string real_;
  std::filesystem::path outer_;
  Fd record_;
};

// Removes the unchanged copies of other snapshots than `digest` that no job has come for.
void remove_unwanted_copies(const link::SnapshotStore& store, const std::string& digest);

// Examines the copies whose jobs were killed before they could, once these are a week old.
void close_abandoned_copies(const link::SnapshotStore& store);

}  // namespace platoon::agent
