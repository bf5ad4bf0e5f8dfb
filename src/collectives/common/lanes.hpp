#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include "collectives/common/blocked_signals.hpp"

namespace platoon::collectives {

// No user's code runs on such a thread, and nothing that is thrown there reaches a user.
inline thread_local bool on_lane_thread = false;

// Runs jobs that may block. Those with one key run in order, on a thread that lasts while it has
// work; keys are independent. Jobs must not throw.
template <class Key>
class Lanes {
 public:
  Lanes() = default;
  Lanes(const Lanes&) = delete;
  ~Lanes() { join(); }

  void post(const Key& key, std::function<void()> job) {
    const std::lock_guard lock(mutex_);
    if (!lanes_.contains(key)) {
      const BlockedSignals for_the_thread;
      std::thread([this, key] { serve(key); }).detach();
    }
    Lane& lane = lanes_[key];
    lane.jobs.push_back(std::move(job));
    lane.changed.notify_one();
  }

  // Returns once every job has run.
  void join() {
    std::unique_lock lock(mutex_);
    is_joining_ = true;
    for (auto& [key, lane] : lanes_) lane.changed.notify_one();
    lane_ended_.wait(lock, [this] { return lanes_.empty(); });
  }

 private:
  // So that a steady flow of jobs starts no threads.
  static constexpr std::chrono::seconds kLinger{1};

  struct Lane {
    std::deque<std::function<void()>> jobs;
    std::condition_variable changed;
  };

  void serve(const Key& key) {
    on_lane_thread = true;
    std::unique_lock lock(mutex_);
    Lane& lane = lanes_.at(key);
    for (;;) {
      lane.changed.wait_for(lock, kLinger, [&] { return is_joining_ || !lane.jobs.empty(); });
      if (lane.jobs.empty()) break;
      std::function<void()> job = std::move(lane.jobs.front());
      lane.jobs.pop_front();
      lock.unlock();
      job();
      job = nullptr;
      lock.lock();
    }
    lanes_.erase(key);
    lane_ended_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable lane_ended_;
  std::map<Key, Lane> lanes_;
  bool is_joining_ = false;
};

}  // namespace platoon::collectives
