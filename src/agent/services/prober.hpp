#pragma once

#include <functional>
#include <list>
#include <string>

#include "base/event_loop.hpp"
#include "link/services.hpp"

namespace platoon::agent {

// Tries paths to other hosts' beacons, all at once.
class Prober {
 public:
  Prober(EventLoop& loop, std::function<void(link::Probed)> report)
      : loop_(loop), report_(std::move(report)) {}

  void start(const link::Probe& probe);
  void cancel_all() { calls_.clear(); }

 private:
  struct Call {
    Call(EventLoop& loop, link::Probe wanted, Fd connection)
        : probe(std::move(wanted)), socket(loop, std::move(connection)), deadline(loop) {}

    link::Probe probe;
    AsyncFd socket;
    Timer deadline;
    std::string heard;
  };
  using Place = std::list<Call>::iterator;

  void listen(Place call);
  void check_connected(Place call);
  void finish(Place call, std::string fault);

  EventLoop& loop_;
  std::function<void(link::Probed)> report_;
  std::list<Call> calls_;
};

}  // namespace platoon::agent
