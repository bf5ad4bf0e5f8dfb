#pragma once

// Reads a worker's output pipe only as far as the receiver has granted credit. Without credit the
// pipe fills and the worker blocks, so a slow receiver costs no memory on the way.

#include <cstddef>
#include <functional>
#include <optional>
#include <string>

#include "base/event_loop.hpp"

namespace platoon::link {

class StreamSender {
 public:
  StreamSender(EventLoop& loop, Fd source, std::function<void(std::string)> on_data,
               Callback on_end);

  void grant(std::size_t bytes);
  // Ends the stream after what the pipe holds now, even if some process still writes to it.
  void end_when_empty();
  bool ended() const { return !source_; }

 private:
  void pump();
  std::size_t send_some(std::size_t most);
  void finish();

  std::optional<AsyncFd> source_;
  std::function<void(std::string)> on_data_;
  Callback on_end_;
  std::size_t credit_ = 0;
  bool waiting_ = false;
  std::optional<std::size_t> last_bytes_;  // left to send after `end_when_empty`
};

}  // namespace platoon::link
