#pragma once

// The agent's connection to its launcher, and the taking up of a link that has broken.
//
// The launcher logs in again, which starts a second agent, and has that one find the first on the
// socket that KeepLink has named. The second agent checks the secret there, hands its standard
// streams over, and stays only to keep the login open.

#include <list>
#include <optional>

#include "agent/services/services.hpp"
#include "link/channel.hpp"
#include "link/resumable_stream.hpp"

namespace platoon::agent {

class LauncherLink {
 public:
  struct Handlers {
    Callback on_heard;  // any sign of the launcher's life
    std::function<void(std::string_view)> on_message;
    // The launcher has gone. Or, if `may_resume`, the connection has broken.
    std::function<void(bool may_resume)> on_end;
    std::function<void(int descriptor, int in_place_of)> on_new_stream;  // -1: the login's hold
  };

  LauncherLink(EventLoop& loop, Fd input, Fd output, Handlers handlers);

  void send(const link::ToLauncher& message);
  bool holds_output_back() const { return stream_.holds_back(link::ResumableStream::kOutputQueue); }

  // In the first agent.
  void keep(const link::KeepLink& request);
  // From now on a break is the end. Returns false if the link is broken now.
  bool forbid_resuming();
  // Writes what the connection takes at once. No handler runs afterwards.
  void close();

  // In the second agent. After `hand_over`, `on_end` comes when the first has no more use for the
  // login.
  void find_agent(const link::FindAgent& request, const SendReply& reply);
  void hand_over(const link::HandOver& request);
  bool has_handed_over() const { return first_agent_ && !channel_; }

 private:
  // A second agent that has connected.
  struct Caller {
    Caller(EventLoop& loop, Fd connection) : socket(loop, std::move(connection)) {}

    AsyncFd socket;
    bool knows_secret = false;
    std::vector<Fd> streams;
  };

  void open_channel(Fd input, Fd output);
  void connection_ended(const std::string& fault);
  void listen_to(std::list<Caller>::iterator caller);
  bool take_packet(Caller& caller);
  void resume(Caller& caller, const link::HandOver& request);

  EventLoop& loop_;
  Handlers handlers_;
  std::optional<link::Channel> channel_;
  link::ResumableStream stream_;
  std::string secret_;
  std::optional<Listener> listener_;
  std::list<Caller> callers_;
  std::uint32_t generation_ = 0;
  std::optional<AsyncFd> first_agent_;
};

}  // namespace platoon::agent
