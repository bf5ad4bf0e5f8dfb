#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "launcher/watch/protocol.hpp"
#include "link/channel.hpp"

namespace platoon::launcher::watch {

// The job process's door for clients. Only the job's own user gets in. It never blocks, and sends
// only what is asked for, so no client can slow the job.
class StatusServer {
 public:
  // Does nothing once the client has left. It must not outlive the StatusServer.
  using Reply = std::function<void(const ToClient&)>;
  struct Handlers {
    std::function<Snapshot()> snapshot;
    std::function<void(const ToServer&, const Reply&)> on_request;
  };

  // Throws std::system_error.
  StatusServer(EventLoop& loop, const std::string& job_id, Handlers handlers);

  // Gives every client a last snapshot, if there is room for it, and shows them out.
  void close();

 private:
  void accept(Fd socket);

  EventLoop& loop_;
  Handlers handlers_;
  Listener listener_;
  std::map<int, std::unique_ptr<link::Channel>> clients_;
  int accepted_ = 0;
};

}  // namespace platoon::launcher::watch
