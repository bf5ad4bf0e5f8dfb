#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "launcher/hosts/connector.hpp"
#include "link/services.hpp"

namespace platoon::launcher {

// Copies the launcher's folder to hosts with rsync, through their links. That needs no second
// login, works with every way in, and is safe from a login's chatter.
class FolderSync {
 public:
  using Send = std::function<void(int host, link::ServiceRequest)>;
  using OnDone = std::function<void(const std::string& fault)>;  // empty if it worked

  FolderSync(Connector& connector, Send send);
  ~FolderSync();

  // `on_done` runs from the loop, unless another copy to that host begins first.
  void copy(int host, const std::string& name, std::string folder, OnDone on_done);
  void cancel(int host);
  // Ignores what is not for a copy. Throws wire::Malformed.
  void receive(int host, const link::ServiceReply& reply);

 private:
  struct Copy;

  void list_ignored();
  void start(int host);
  void start_rsync(int host, Copy& copy);
  void conclude(int host);

  Connector& connector_;
  Send send_;
  std::map<int, std::shared_ptr<Copy>> copies_;
  std::shared_ptr<bool> listing_;        // set once git has been asked
  std::optional<std::string> excludes_;  // rsync's patterns, each ending in NUL
  bool git_has_answered_ = false;
};

}  // namespace platoon::launcher
