#include "agent/processes/background.hpp"

#include <csignal>
#include <thread>

namespace platoon::agent {
namespace {

void ignoring_errors(const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception&) {
    return;
  }
}

}  // namespace

void run_in_background(std::function<void()> work) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  ignoring_errors([&work] { std::thread(ignoring_errors, std::move(work)).detach(); });
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace platoon::agent
