#pragma once

// Support for the library's own threads: starting them with signals blocked, and queues of work
// that may block.

#include <chrono>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <functional>
#include <initializer_list>
#include <map>
#include <mutex>
#include <thread>

namespace platoon::collectives {

// Blocks signals while it lives. A thread started meanwhile inherits the mask, so signals go to the
// user's threads instead.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t all;
    ::sigfillset(&all);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) ::sigdelset(&all, fault);
    ::pthread_sigmask(SIG_BLOCK, &all, &previous_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  ~BlockedSignals() { ::pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_;
};

// True on the threads of SerialQueues. The user's interrupt check does not run on them, and an
// exception thrown there never reaches the user.
inline thread_local bool on_helper_thread = false;

// Runs work that may block. Work with the same key runs in order, on a thread that lasts while
// there is such work. Different keys run independently. The work must not throw.
template <class Key>
class SerialQueues {
 public:
  SerialQueues() = default;
  SerialQueues(const SerialQueues&) = delete;
  ~SerialQueues() { join(); }

  void post(const Key& key, std::function<void()> work) {
    const std::lock_guard lock(mutex_);
    if (!queues_.contains(key)) {
      const BlockedSignals for_the_thread;
      std::thread([this, key] { serve(key); }).detach();
    }
    SerialQueue& queue = queues_[key];
    queue.pending.push_back(std::move(work));
    queue.changed.notify_one();
  }

  // Returns once all posted work has run.
  void join() {
    std::unique_lock lock(mutex_);
    is_joining_ = true;
    for (auto& [key, queue] : queues_) queue.changed.notify_one();
    queue_ended_.wait(lock, [this] { return queues_.empty(); });
  }

 private:
  // How long an idle thread waits for more work, so that a steady flow of work starts no threads.
  static constexpr std::chrono::seconds kLinger{1};

  struct SerialQueue {
    std::deque<std::function<void()>> pending;
    std::condition_variable changed;
  };

  void serve(const Key& key) {
    on_helper_thread = true;
    std::unique_lock lock(mutex_);
    SerialQueue& queue = queues_.at(key);
    for (;;) {
      queue.changed.wait_for(lock, kLinger, [&] { return is_joining_ || !queue.pending.empty(); });
      if (queue.pending.empty()) break;
      std::function<void()> work = std::move(queue.pending.front());
      queue.pending.pop_front();
      lock.unlock();
      work();
      work = nullptr;
      lock.lock();
    }
    queues_.erase(key);
    queue_ended_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable queue_ended_;
  std::map<Key, SerialQueue> queues_;
  bool is_joining_ = false;
};

}  // namespace platoon::collectives
