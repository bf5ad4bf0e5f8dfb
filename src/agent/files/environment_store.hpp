#pragma once

// The environments that --ship-env has brought to this host, which other hosts may share:
//
//   NAME/root/      its files, at the paths that they have on the launcher's host
//   NAME/manifest   a line with the version, and the Manifest; each user holds a shared lock on it
//   NAME.draft/     the same while it is being copied; one rename makes it NAME
//   NAME.lock       held by whoever writes or removes the draft
//
// The methods block, and throw std::system_error.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.hpp"
#include "link/files/protocol.hpp"

namespace platoon::agent {

class EnvironmentStore {
 public:
  explicit EnvironmentStore(std::filesystem::path folder) : folder_(std::move(folder)) {}

  const std::filesystem::path& folder() const { return folder_; }
  std::string root(const std::string& name) const { return folder_ / name / "root"; }
  std::string draft_root(const std::string& name) const { return root(name + ".draft"); }

  // Nobody removes the environment while the result is open. Closed if there is none.
  Fd use(const std::string& name) const;
  // Waits for the lock. Throws ProblemError.
  Fd lock_draft(const std::string& name) const;
  // Gives a whole draft its name, once it is on the disk. Returns what `use` does.
  Fd commit(const std::string& name, const link::Manifest& manifest) const;

  // Nothing if it is a draft, damaged or of another version.
  std::optional<link::Manifest> manifest_of(const std::string& name) const;
  // With the drafts. The last used comes first.
  std::vector<link::StoredEnvironment> list() const;
  // It does nothing if the environment or draft is in use.
  void remove(const std::string& name) const;
  // Removes all but the latest versions of `origin`, and whatever has not been used for long.
  void remove_old(const std::string& origin) const;

 private:
  std::string lock_path(const std::string& name) const;
  // Nothing if it is in use.
  std::optional<Fd> lock_unused(const std::string& name) const;

  std::filesystem::path folder_;
};

}  // namespace platoon::agent
