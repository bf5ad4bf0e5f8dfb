#include "base/event_loop.hpp"

#include <sys/socket.h>

#include <csignal>
#include <list>
#include <mutex>
#include <utility>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

namespace platoon {
namespace {

namespace asio = boost::asio;
using IoExecutor = asio::io_context::executor_type;
using ErrorCode = boost::system::error_code;

struct SignalWatch {
  SignalWatch(asio::io_context& context, int signal, Callback on_signal)
      : signals(context, signal), callback(std::move(on_signal)) {}

  void wait() {
    signals.async_wait([this](const ErrorCode& error, int) {
      if (error) return;
      wait();
      callback();
    });
  }

  asio::basic_signal_set<IoExecutor> signals;
  Callback callback;
};

}  // namespace

struct EventLoop::State {
  asio::io_context context{1};
  std::list<SignalWatch> signal_watches;
};

EventLoop::EventLoop() : state_(std::make_unique<State>()) {}
EventLoop::~EventLoop() = default;

void EventLoop::run() {
  const auto keep_running = asio::make_work_guard(state_->context);
  state_->context.restart();
  state_->context.run();
}

void EventLoop::stop() { state_->context.stop(); }

void EventLoop::on_signal(int signal, Callback callback) {
  state_->signal_watches.emplace_back(state_->context, signal, std::move(callback)).wait();
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  pthread_sigmask(SIG_UNBLOCK, &set, nullptr);
}

struct AsyncFd::State : std::enable_shared_from_this<State> {
  using Descriptor = asio::posix::basic_stream_descriptor<IoExecutor>;

  State(asio::io_context& context, Fd owned)
      : fd(std::move(owned)), descriptor(context, fd.get()) {}
  State(const State&) = delete;
  ~State() { descriptor.release(); }

  // An error counts as readiness: the caller's next read or write reports it.
  void wait(Descriptor::wait_type type, Callback callback) {
    descriptor.async_wait(
        type, [alive = weak_from_this(), callback = std::move(callback)](const ErrorCode&) {
          if (!alive.expired()) callback();
        });
  }

  Fd fd;
  Descriptor descriptor;
};

AsyncFd::AsyncFd(EventLoop& loop, Fd fd)
    : state_(std::make_shared<State>(loop.state_->context, std::move(fd))) {
  set_nonblocking(get());
}

AsyncFd::~AsyncFd() = default;

int AsyncFd::get() const { return state_->fd.get(); }

void AsyncFd::when_readable(Callback callback) {
  state_->wait(State::Descriptor::wait_read, std::move(callback));
}

void AsyncFd::when_writable(Callback callback) {
  state_->wait(State::Descriptor::wait_write, std::move(callback));
}

Listener::Listener(EventLoop& loop, Fd socket, std::function<void(Fd)> on_connection)
    : socket_(loop, std::move(socket)) {
  wait(std::move(on_connection));
}

void Listener::wait(std::function<void(Fd)> on_connection) {
  socket_.when_readable([this, on_connection = std::move(on_connection)] {
    Fd connection(::accept4(get(), nullptr, nullptr, SOCK_CLOEXEC));
    wait(on_connection);
    if (connection) on_connection(std::move(connection));
  });
}

struct Mailbox::State {
  std::mutex mutex;
  asio::io_context* context = nullptr;  // only the loop's thread changes it
};

Mailbox::Mailbox(EventLoop& loop) : state_(std::make_shared<State>()) {
  state_->context = &loop.state_->context;
}

Mailbox::~Mailbox() {
  const std::lock_guard lock(state_->mutex);
  state_->context = nullptr;
}

Mailbox::Post Mailbox::sender() const {
  return [state = state_](Callback callback) {
    const std::lock_guard lock(state->mutex);
    if (state->context == nullptr) return;
    asio::post(*state->context, [state, callback = std::move(callback)] {
      if (state->context != nullptr) callback();
    });
  };
}

struct Timer::State {
  explicit State(asio::io_context& context) : timer(context) {}

  asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, IoExecutor> timer;
  Callback callback;
  // Asio cannot cancel a wait that has already expired, so each wait checks that it is the latest.
  unsigned latest_wait = 0;
};

Timer::Timer(EventLoop& loop) : state_(std::make_shared<State>(loop.state_->context)) {}
Timer::~Timer() = default;

void Timer::start(Clock::duration delay, Callback callback) {
  state_->callback = std::move(callback);
  state_->timer.expires_after(delay);
  state_->timer.async_wait(
      [alive = std::weak_ptr(state_), wait = ++state_->latest_wait](const ErrorCode&) {
        const auto state = alive.lock();
        if (state && state->latest_wait == wait) std::exchange(state->callback, nullptr)();
      });
}

void Timer::cancel() {
  ++state_->latest_wait;
  state_->callback = nullptr;
  state_->timer.cancel();
}

bool Timer::pending() const { return static_cast<bool>(state_->callback); }

}  // namespace platoon
