#pragma once

#include <deque>
#include <functional>
#include <string>

#include "base/event_loop.hpp"
#include "link/messages.hpp"

namespace platoon::launcher {

// Takes input to the rank of --stdin, one piece at a time, so that a worker which does not read
// holds up its source and costs no memory. Pieces that wait outlast a restart.
class InputRelay {
 public:
  // `ask_for_more` runs once the piece has gone.
  void offer(std::string bytes, Callback ask_for_more);

  // The rank's worker has started, or has ended.
  void open(std::function<void(const link::Input&)> send);
  void close() { open(nullptr); }
  void taken();

 private:
  struct Piece {
    link::Input input;
    Callback ask_for_more;
  };

  void send_next();

  std::deque<Piece> waiting_;
  std::function<void(const link::Input&)> send_;
  bool is_under_way_ = false;
};

}  // namespace platoon::launcher
