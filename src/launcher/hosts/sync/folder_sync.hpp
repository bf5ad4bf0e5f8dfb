#pragma once

// Copies the launcher's folder to hosts with rsync, through their links. That needs no second
// login, works with every transport, and is safe from what a login prints.
//
// The folder is listed, and compared with each host's. rsync gets only the files to replace.

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "launcher/hosts/host_set.hpp"
#include "launcher/hosts/sync/folder_listing.hpp"

namespace platoon::launcher {

struct SyncResult {
  std::optional<Problem> problem;
  std::vector<std::string> kept;  // the host's newer files
};

class FolderSync {
 public:
  using OnDone = std::function<void(const SyncResult&)>;
  // A check does all that a copy does before it changes the host.
  enum class Mode { copy, check };

  FolderSync(Connector& connector, HostSet& hosts, Mode mode);
  ~FolderSync();

  // `on_done` runs from the loop, unless another copy to that host begins first.
  void begin(HostId host, link::SyncTarget target, OnDone on_done);
  void cancel(HostId host);
  // Throws wire::Malformed.
  void receive(HostId host, const link::TunnelFrame& frame);

  // Whether the latest copy includes this file of the launcher's folder.
  bool brings(const std::string& path) const { return listing_ && listing_->covers(path); }

 private:
  struct Copy;

  void compare(HostId host);
  void start(HostId host);
  void start_rsync(HostId host, Copy& copy, SpawnRequest rsync);
  void remote_ended(HostId host, const std::optional<Problem>& problem);
  void rsync_ended(HostId host);
  void finish(HostId host, std::optional<Problem> problem);

  Connector& connector_;
  HostSet& hosts_;
  Mode mode_;
  std::optional<FolderLister> lister_;
  std::optional<FolderListing> listing_;  // shared by the copies that are under way
  std::map<HostId, std::unique_ptr<Copy>> copies_;
};

}  // namespace platoon::launcher
