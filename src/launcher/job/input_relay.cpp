#include "launcher/job/input_relay.hpp"

namespace platoon::launcher {

void InputRelay::offer(std::string bytes, Callback ask_for_more) {
  waiting_.push_back({{std::move(bytes)}, std::move(ask_for_more)});
  send_next();
}

void InputRelay::open(std::function<void(const link::Input&)> send) {
  send_ = std::move(send);
  taken();
}

void InputRelay::taken() {
  is_under_way_ = false;
  send_next();
}

void InputRelay::send_next() {
  if (!send_ || is_under_way_ || waiting_.empty()) return;
  const Piece piece = std::move(waiting_.front());
  waiting_.pop_front();
  is_under_way_ = true;
  send_(piece.input);
  if (!piece.input.bytes.empty()) piece.ask_for_more();
}

}  // namespace platoon::launcher
