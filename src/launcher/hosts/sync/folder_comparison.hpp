#pragma once

// Compares the launcher's files with one host's, to find which to copy and which the host keeps.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "launcher/hosts/host_set.hpp"
#include "launcher/hosts/sync/file_versions.hpp"

namespace platoon::launcher {

class FolderComparison {
 public:
  using OnDone = std::function<void(const std::optional<Problem>&)>;

  // `files` must outlive this. `on_done` runs from the loop, and may destroy this.
  FolderComparison(HostSet& hosts, HostId host, std::string folder,
                   const std::vector<ListedFile>& files, OnDone on_done);

  const std::vector<std::string>& to_copy() const { return to_copy_; }
  // The files that are newer on the host, and differ.
  const std::vector<std::string>& kept() const { return kept_; }

 private:
  void describe_next();
  void take(const std::vector<link::FileState>& described);
  void compare_times(const ListedFile& file, const link::FileState& there);
  void compare_contents(const ListedFile& file, const link::FileState& there);

  HostSet& hosts_;
  HostId host_;
  std::string folder_;
  OnDone on_done_;
  std::int64_t host_ahead_ns_ = 0;
  // Every file, for its time; and after those, each that is newer on the host, for its content.
  std::vector<const ListedFile*> queue_;
  std::size_t listed_;
  std::size_t next_ = 0;
  std::vector<std::string> to_copy_;
  std::vector<std::string> kept_;
  PendingRequest request_;
};

}  // namespace platoon::launcher
