#pragma once

// The connecting end of network probes. Each probe connects to another host's ProbeListener and
// checks its token. Many can run at once.

#include <functional>
#include <list>
#include <string>

#include "base/event_loop.hpp"
#include "link/requests.hpp"

namespace platoon::agent {

class Prober {
 public:
  using OnDone = std::function<void(link::Probed)>;

  explicit Prober(EventLoop& loop) : loop_(loop) {}

  void start(const link::Probe& probe, OnDone on_done);
  void cancel_all() { connections_.clear(); }

 private:
  struct Connection {
    Connection(EventLoop& loop, link::Probe wanted, Fd fd)
        : probe(std::move(wanted)), socket(loop, std::move(fd)), deadline(loop) {}

    link::Probe probe;
    AsyncFd socket;
    Timer deadline;
    std::string received;
    OnDone on_done;
  };
  using Iterator = std::list<Connection>::iterator;

  void read_token(Iterator connection);
  void check_connected(Iterator connection);
  void finish(Iterator connection, std::string fault);

  EventLoop& loop_;
  std::list<Connection> connections_;
};

}  // namespace platoon::agent
