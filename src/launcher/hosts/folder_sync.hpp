#pragma once

// Copies the launcher's folder to hosts with rsync, through their links. That needs no second
// login, works with every transport, and is safe from what a login prints.

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "launcher/hosts/host_set.hpp"

namespace platoon::launcher {

class FolderSync {
 public:
  using OnDone = std::function<void(const std::optional<Problem>&)>;

  FolderSync(Connector& connector, HostSet& hosts);
  ~FolderSync();

  // `on_done` runs from the loop, unless another copy to that host begins first.
  void copy(HostId host, std::string folder, OnDone on_done);
  void cancel(HostId host);
  // Throws wire::Malformed.
  void receive(HostId host, const link::TunnelFrame& frame);

 private:
  struct Copy;

  void list_ignored();
  void start(HostId host);
  void start_rsync(HostId host, Copy& copy);
  void remote_ended(HostId host, const std::optional<Problem>& problem);
  void conclude(HostId host);

  Connector& connector_;
  HostSet& hosts_;
  std::map<HostId, std::unique_ptr<Copy>> copies_;
  Child git_;
  std::optional<std::string> excludes_;  // rsync's patterns, each ending in NUL
  bool git_has_answered_ = false;
};

}  // namespace platoon::launcher
