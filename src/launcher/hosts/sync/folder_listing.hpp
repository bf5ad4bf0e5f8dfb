#pragma once

// Lists the files of the launcher's folder that --sync copies.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "launcher/hosts/connector.hpp"
#include "launcher/hosts/sync/file_versions.hpp"

namespace platoon::launcher {

struct FolderListing {
  std::vector<ListedFile> files;  // each folder comes before its content
  std::optional<Problem> problem;

  // Whether `path` is listed, or leads through a symbolic link that is.
  bool covers(const std::string& path) const;
};

// The exit codes of an rsync that has done all the rest.
inline constexpr int kSomeFilesFailed = 23;
inline constexpr int kSomeFilesVanished = 24;

// The request that runs rsync on the launcher's host. Throws ProblemError if there is none.
SpawnRequest launchers_rsync(const Environment& environment, std::vector<std::string> arguments);

class FolderLister {
 public:
  using OnDone = std::function<void(FolderListing)>;

  // `on_done` runs from the loop.
  FolderLister(Connector& connector, OnDone on_done);

 private:
  struct Selection;

  void ask_git();
  void ask_rsync();
  void walk(Selection selection);
  void run_listing_tool(SpawnRequest request,
                        std::function<void(const ExitStatus&, const std::string&)> on_listed);
  void or_fail(const Callback& step);

  Connector& connector_;
  OnDone on_done_;
  Mailbox mailbox_;
  Child tool_;
};

}  // namespace platoon::launcher
