#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/event_loop.hpp"
#include "link/frames.hpp"

namespace platoon::link {

// Frames in both directions over descriptors, without ever blocking. SIGPIPE must be ignored.
// Handlers run from the loop, never from inside a call, and must not destroy the channel.
class Channel {
 public:
  struct Handlers {
    // May throw wire::Malformed, which ends the channel.
    std::function<void(std::string_view payload)> on_frame;
    // Called once. `fault` is empty if the peer closed its end, else what was wrong with its bytes.
    std::function<void(const std::string& fault)> on_end;
    // All that was sent has been written, or never can be. Optional.
    Callback on_flushed;
  };

  Channel(EventLoop& loop, Fd input, Fd output, Handlers handlers);

  void expect_greeting() { reader_.expect_greeting(); }

  // Each keeps its own order, and `send` overtakes whatever `send_bulk` still has waiting.
  void send(std::string_view payload);
  void send_bulk(std::string_view payload);
  std::size_t unsent_bytes() const { return unsent_bytes_; }

  // Writes what the descriptor takes at once, then closes as `close` does.
  void close_after_writing();
  // Drops what is unsent and shows the peer the end of its input. Reading goes on.
  void close_output();
  // Closes both directions. No handler runs afterwards.
  void close();

 private:
  void enqueue(std::deque<std::string>& queue, std::string_view payload);
  void read();
  void write();
  void write_some();
  void end(const std::string& fault);

  std::optional<AsyncFd> input_;
  std::optional<AsyncFd> output_;
  Handlers handlers_;
  FrameReader reader_;
  std::deque<std::string> urgent_;
  std::deque<std::string> bulk_;
  std::string writing_;  // whole frames, begun and so no longer to be overtaken
  std::size_t written_ = 0;
  std::size_t unsent_bytes_ = 0;
};

}  // namespace platoon::link
