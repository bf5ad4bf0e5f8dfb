#pragma once

// Frames in both directions over descriptors, without ever blocking. The channel keeps its own
// queues, because Asio's buffered writes can neither be overtaken nor be finished at once on
// closing.

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/event_loop.hpp"
#include "base/lifetime.hpp"
#include "link/frames.hpp"

namespace platoon::link {

// SIGPIPE must be ignored. Handlers run from the loop, never from inside a call to the channel. A
// handler may destroy the channel, which frees its `payload` too.
class Channel {
 public:
  struct Handlers {
    // May throw wire::Malformed, which ends the channel.
    std::function<void(std::string_view payload)> on_frame;
    // Called once. `fault` is empty if the peer closed its end, else what was wrong with its bytes.
    std::function<void(const std::string& fault)> on_end;
    // Called when all that was sent has been written, or never can be. Optional.
    Callback on_flushed;
    // Whether the end of the input shuts the output down for all who share it.
    bool shows_own_end = true;
  };

  Channel(EventLoop& loop, Fd input, Fd output, Handlers handlers);

  void expect_greeting() { reader_.expect_greeting(); }

  // Each of these keeps its frames in order, but `send` overtakes what `send_bulk` has queued.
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
  std::shared_ptr<const Handlers> handlers_;  // shared, to outlive the channel while one runs
  FrameReader reader_;
  std::deque<std::string> urgent_;
  std::deque<std::string> bulk_;
  std::string writing_;  // whole frames that are being written, which nothing can overtake
  std::size_t written_ = 0;
  std::size_t unsent_bytes_ = 0;
  Lifetime lifetime_;
};

}  // namespace platoon::link
