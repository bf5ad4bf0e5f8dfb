#pragma once

// A job whose ranks are threads of the test program. Its pretended hosts, h0, h1 and so on, talk to
// each other with UCX over TCP on loopback.

#include <atomic>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <platoon/group.hpp>

#include "collectives/common/job_handle.hpp"
#include "collectives/common/tuning.hpp"
#include "collectives/engine/engine.hpp"

namespace platoon::testing {

// Returns sizes so small that a few kilobytes take every path, several times over.
collectives::Tuning tiny_tuning();

class ThreadJob {
 public:
  using Body = std::function<void(Group& world, collectives::Engine& engine)>;

  explicit ThreadJob(const std::vector<int>& workers_per_host,
                     const collectives::Tuning& tuning = tiny_tuning());

  // Runs `body` once as each rank, which ends when `body` returns. Returns the message of what each
  // rank threw, or "".
  std::vector<std::string> run(const Body& body,
                               const std::function<void(int rank)>& before_joining = {});
  void abort(const std::string& reason);
  // Keeps the calling rank alive, and out of the library, until another has ended.
  void await_end_of(int rank);

 private:
  class RankHandle;
  struct Memory {
    Fd file;
    int claims = 0;
  };

  const collectives::Tuning tuning_;
  std::vector<collectives::JobHandle::HostWorkers> hosts_;
  std::vector<int> host_of_;
  std::vector<std::atomic<bool>> ended_;
  std::atomic<bool> aborted_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::string abort_reason_;
  std::map<std::string, std::string> store_;
  std::map<std::pair<int, std::string>, Memory> memory_;
};

}  // namespace platoon::testing
