#pragma once

// The socket on which a job process serves `platoon ps`, `logs`, `attach` and `stop`. It accepts
// only the job's own user. It never blocks, and sends only what is asked for, so no client can slow
// the job.

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "launcher/watch/protocol.hpp"
#include "link/channel.hpp"

namespace platoon::launcher::watch {

class StatusServer {
 public:
  // Does nothing once the client has left. It must not outlive the StatusServer.
  using Reply = std::function<void(const ToClient&)>;
  struct Handlers {
    std::function<Snapshot()> snapshot;
    std::function<void(const ToServer&, const Reply&)> on_request;
  };

  // The socket of the job with that id. A queue hands it on to the job process, so that it lasts
  // from the job's submission to its end. Throws std::system_error.
  static Fd listen(const std::string& job_id);

  StatusServer(EventLoop& loop, Fd socket, Handlers handlers);

  // Sends every client a last snapshot, if its socket has room, and disconnects it.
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
