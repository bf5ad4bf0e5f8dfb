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

// The user whose job process of that id runs on this host, if that is another user.
std::optional<uid_t> other_user_running(const std::string& job_id);

class StatusClient {
 public:
  // `has_ended` is true at once if no job process of this user listens.
  explicit StatusClient(const std::string& job_id);
  // Takes a connection that has been made in another way. Without one, it has ended.
  explicit StatusClient(Fd socket) : socket_(std::move(socket)), has_ended_(!socket_) {}

  bool has_ended() const { return has_ended_; }
  // Whether the job process has sent what cannot be read. From then on only its end is noticed, but
  // it can still be asked to stop.
  bool is_garbled() const { return is_garbled_; }
  int socket() const { return socket_.get(); }

  void send(const ToServer& request) const;
  // Returns nothing if the connection ends, turns out garbled, or the deadline passes.
  std::optional<ToClient> next(Clock::time_point deadline);

 private:
  Fd socket_;
  link::FrameReader frames_;
  bool has_ended_ = false;
  bool is_garbled_ = false;
};

}  // namespace platoon::launcher::watch
