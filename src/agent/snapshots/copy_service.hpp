#pragma once

// Answers the requests of link/snapshot.hpp. Each may take long on a network's disk, or wait for
// another agent, and so has a thread. The launcher asks one at a time.

#include <functional>
#include <memory>

#include "base/event_loop.hpp"
#include "link/requests.hpp"

namespace platoon::agent {

class CopyService {
 public:
  using OnReply = std::function<void(link::Reply::Body)>;

  explicit CopyService(EventLoop& loop);

  void serve(const link::OpenCopy& request, const OnReply& reply);
  void serve(const link::StoreSnapshotPiece& piece, const OnReply& reply);
  void serve(const link::CloseCopy& request, const OnReply& reply);

  // It does nothing unless a copy is open.
  void redirect(link::Prepare& job) const;

 private:
  struct State;

  void in_thread(std::function<link::Reply::Body(State&)> work, const OnReply& reply);

  Mailbox mailbox_;
  std::shared_ptr<State> state_;  // null while a thread has it
};

}  // namespace platoon::agent
