#pragma once

// --linger in a launch that runs its own job. Its links are carried by those that the queue process
// keeps, and the questions of the queue's logins come to its terminal.

#include "launcher/queue/carried_links.hpp"
#include "launcher/queue/linger_protocol.hpp"

namespace platoon::launcher {

class LingerClient {
 public:
  // `socket` is from `borrow_links`.
  LingerClient(EventLoop& loop, Console& console, Fd socket);
  LingerClient(const LingerClient&) = delete;
  ~LingerClient();

  // It must not outlive this. Only links for workers get a share of a fork server.
  Connector::Carrier carrier(bool is_for_workers);

 private:
  void receive(const ToBorrower& message);

  Console& console_;
  CarriedLinks links_;
  RunSocket<ToBorrower, FromBorrower> socket_;
  bool has_question_ = false;
  bool has_queue_ended_ = false;
};

}  // namespace platoon::launcher
