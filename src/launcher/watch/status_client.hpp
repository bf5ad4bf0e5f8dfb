#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/event_loop.hpp"
#include "launcher/watch/protocol.hpp"
#include "link/frames.hpp"

namespace platoon::launcher::watch {

// The ids of this user's job processes on this host.
std::vector<std::string> listening_jobs();

// A client's connection to a job process.
class StatusClient {
 public:
  // It has ended at once if no job process of this user listens.
  explicit StatusClient(const std::string& job_id);

  bool has_ended() const { return has_ended_; }
  int socket() const { return socket_.get(); }

  void send(const ToServer& request) const;
  // Nothing if the visit ends, or the deadline passes.
  std::optional<ToClient> next(Clock::time_point deadline);

 private:
  Fd socket_;
  link::FrameReader frames_;
  bool has_ended_ = false;
};

}  // namespace platoon::launcher::watch
