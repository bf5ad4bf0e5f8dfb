#include "agent/processes/background.hpp"

#include <atomic>
#include <csignal>
#include <thread>

namespace platoon::agent {
namespace {

// Threads that never return must not pile up through a night.
constexpr int kMostThreads = 256;
std::atomic<int> live_threads = 0;

void ignoring_errors(const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception&) {
    return;
  }
}

}  // namespace

void run_in_background(std::function<void()> work) {
  if (live_threads >= kMostThreads) return;
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  ignoring_errors([&work] {
    std::thread([work = std::move(work)] {
      ++live_threads;
      ignoring_errors(work);
      --live_threads;
    }).detach();
  });
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace platoon::agent
