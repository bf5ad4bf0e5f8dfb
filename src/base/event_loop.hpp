#pragma once

// The event loop, with its timers and descriptors. They follow the rule of base/lifetime.hpp, and
// belong to the thread that runs the loop; other threads reach it through a Mailbox.
//
// This wraps Boost.Asio because Asio is slow to compile, and because an Asio handler still runs
// after its object is destroyed. Asio does the waiting but opens no socket: it cannot make one
// close-on-exec, so workers would inherit it.

#include <chrono>
#include <functional>
#include <memory>

#include "base/fd.hpp"

namespace platoon {

using Clock = std::chrono::steady_clock;
using Callback = std::function<void()>;

class EventLoop {
 public:
  EventLoop();
  ~EventLoop();

  // Returns after `stop`. An exception from a callback passes through.
  void run();
  void stop();
  // Catches `signal` from now on, even if it was blocked or ignored. Nothing cancels `callback`, so
  // what it captures must last as long as the loop runs.
  void on_signal(int signal, Callback callback);

 private:
  friend class AsyncFd;
  friend class Mailbox;
  friend class Timer;
  struct State;
  std::unique_ptr<State> state_;
};

// Owns a descriptor and makes it non-blocking. Each wait calls back once, and also if the
// descriptor was ready before the wait began.
class AsyncFd {
 public:
  AsyncFd(EventLoop& loop, Fd fd);
  AsyncFd(const AsyncFd&) = delete;
  ~AsyncFd();

  int get() const;
  void when_readable(Callback callback);
  void when_writable(Callback callback);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// Accepts the connections to a listening socket, and hands each one over in blocking mode.
class Listener {
 public:
  Listener(EventLoop& loop, Fd socket, std::function<void(Fd connection)> on_connection);

  int get() const { return socket_.get(); }

 private:
  void wait(std::function<void(Fd)> on_connection);

  AsyncFd socket_;
};

// Lets other threads run callbacks on the loop's thread. It must not outlive the loop.
class Mailbox {
 public:
  // Any thread may call a Post at any time. Once the Mailbox is gone, callbacks are dropped.
  using Post = std::function<void(Callback)>;

  explicit Mailbox(EventLoop& loop);
  Mailbox(const Mailbox&) = delete;
  ~Mailbox();

  Post sender() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

class Timer {
 public:
  explicit Timer(EventLoop& loop);
  Timer(const Timer&) = delete;
  ~Timer();

  // Replaces any wait that is pending.
  void start(Clock::duration delay, Callback callback);
  void cancel();
  bool pending() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace platoon
