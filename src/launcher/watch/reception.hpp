#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "launcher/watch/protocol.hpp"
#include "link/channel.hpp"

namespace platoon::launcher::watch {

// The job process's door for visitors. Only the job's own user gets in. It never blocks, and sends
// only what is asked for, so no visitor can slow the job.
class Reception {
 public:
  // Does nothing once the visitor has left. It must not outlive the Reception.
  using Reply = std::function<void(const News&)>;
  struct Handlers {
    std::function<Snapshot()> snapshot;
    std::function<void(const Request&, const Reply&)> on_request;
  };

  // Throws std::system_error.
  Reception(EventLoop& loop, const std::string& job_id, Handlers handlers);

  // Gives every visitor a last snapshot, if there is room for it, and shows them out.
  void close();

 private:
  void accept();
  void admit(Fd socket);

  EventLoop& loop_;
  Handlers handlers_;
  AsyncFd listener_;
  std::map<int, std::unique_ptr<link::Channel>> visitors_;
  std::unique_ptr<link::Channel> last_to_leave_;  // a channel's handler must not destroy it
  int admitted_ = 0;
};

}  // namespace platoon::launcher::watch
