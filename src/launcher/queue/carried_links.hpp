#pragma once

// A job process's side of the links that the queue process carries for it.

#include <map>
#include <memory>

#include "launcher/queue/run_protocol.hpp"

namespace platoon::launcher {

class CarriedLinks {
 public:
  // Returns the link's number and its transport. `connection` is how the queue has reached the
  // host; it is empty if the queue may still have to log in.
  std::pair<int, std::unique_ptr<Transport>> add(std::string connection, Transport::OnEnd on_end);
  void note_login(int number, const std::string& connection);
  void end(const CarriedLinkEnded& ended);
  void end_all(const Problem& problem);

 private:
  struct Link {
    std::string connection;
    Transport::OnEnd on_end;
  };
  class QueueTransport;

  std::map<int, std::weak_ptr<Link>> links_;  // each belongs to its transport
  int last_number_ = 0;
};

}  // namespace platoon::launcher
