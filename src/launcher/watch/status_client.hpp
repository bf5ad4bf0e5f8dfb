#pragma once

// The connection of `platoon ps`, `logs`, `attach` or `stop` to the StatusServer of a job process.

#include <optional>
#include <string>
#include <vector>

#include "base/event_loop.hpp"
#include "launcher/watch/protocol.hpp"
#include "link/frames.hpp"

namespace platoon::launcher::watch {

// The ids of this user's job processes on this host.
std::vector<std::string> listening_jobs();

class StatusClient {
 public:
  // `has_ended` is true at once if no job process of this user listens.
  explicit StatusClient(const std::string& job_id);

  bool has_ended() const { return has_ended_; }
  int socket() const { return socket_.get(); }

  void send(const ToServer& request) const;
  // Returns nothing if the connection ends, or the deadline passes.
  std::optional<ToClient> next(Clock::time_point deadline);

 private:
  Fd socket_;
  link::FrameReader frames_;
  bool has_ended_ = false;
};

}  // namespace platoon::launcher::watch
