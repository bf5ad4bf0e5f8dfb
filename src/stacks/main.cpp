// platoon-stacks: reads the stacks of a host's workers for the agent, and exits. It is a program of
// its own so that no worker, however broken, can crash or block the agent through it.

#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <mutex>
#include <set>
#include <thread>

#include "base/event_loop.hpp"
#include "base/wire.hpp"
#include "stacks/ancestor.hpp"
#include "stacks/flight_recorder.hpp"
#include "stacks/ras.hpp"
#include "stacks/worker_reader.hpp"

namespace platoon::stacks {
namespace {

using link::reader_protocol::Assignment;
using Ras = link::ReadStacks::Ras;
using std::chrono::milliseconds;

// More than a host has cores, since reading a worker is partly waiting for it.
constexpr std::size_t kParallelReads = 16;

std::int64_t cpu_ms_so_far() {
  std::int64_t total = 0;
  for (const int who : {RUSAGE_SELF, RUSAGE_CHILDREN}) {
    rusage used{};
    ::getrusage(who, &used);
    for (const timeval time : {used.ru_utime, used.ru_stime})
      total += time.tv_sec * 1000 + time.tv_usec / 1000;
  }
  return total;
}

class Reader {
 public:
  explicit Reader(Assignment assignment) : assignment_(std::move(assignment)) {
    for (const link::ProcessState& process : assignment_.processes) {
      workers_.emplace(process.rank, process.pid);
    }
  }

  // Threads that are stuck at the timeout are left behind, so the process must end without
  // destroying this.
  std::string run() {
    std::thread([this] { read_rounds(); }).detach();
    std::unique_lock lock(mutex_);
    finished_.wait_until(lock, began_ + milliseconds(assignment_.request.timeout_ms),
                         [this] { return is_finished_; });
    result_.cpu_ms = cpu_ms_so_far();
    return wire::encode(result_);
  }

 private:
  void read_rounds() {
    const link::ReadStacks& request = assignment_.request;
    const milliseconds window(request.window_ms);
    for (int round = 0; round < request.rounds; ++round) {
      std::this_thread::sleep_until(began_ + window * round / request.rounds);
      // A host with many workers gets through fewer rounds.
      const bool is_last =
          round + 1 == request.rounds || (round > 0 && Clock::now() > began_ + window);
      read_round(round == 0 || is_last, is_last);
      if (is_last || !has_found_code()) break;
    }
    const std::lock_guard lock(mutex_);
    is_finished_ = true;
    finished_.notify_one();
  }

  void read_round(bool asks_ras, bool is_last) {
    change([](link::StacksRead& result) { result.rounds.emplace_back(); });
    std::vector<std::function<void()>> tasks;
    for (const auto& [rank, pid] : workers_) {
      tasks.emplace_back([this, rank = rank] {
        read_worker(assignment_, rank, [&](const auto& process) { add_process(rank, process); });
      });
    }
    run_all(tasks);
    if (asks_ras && is_ras_worth_asking()) {
      add_counts(ask_ras(assignment_.ras_port, assignment_.request.ras == Ras::always));
    }
    if (!is_last || !assignment_.request.with_flight_recorder) return;
    add_counts(read_flight_recorders(workers_, current_environment()));
  }

  // Shells and the system's tools are not worth a second look for `platoon ps`.
  bool has_found_code() {
    return workers_with([](const link::Frame& frame) {
             return frame.is_own || !frame.is_native ||
                    frame.file.find("/libmpi") != std::string::npos;
           }) > 0;
  }

  bool is_ras_worth_asking() {
    const Ras wish = assignment_.request.ras;
    const auto makes_communicator = [](const link::Frame& frame) {
      return frame.function == "init_process_group" || frame.function == "new_group" ||
             frame.function.starts_with("ncclComm");
    };
    if (assignment_.ras_port == 0 || wish == Ras::never || workers_with(makes_communicator) > 0)
      return false;
    return wish == Ras::always || workers_with(link::is_in_gpu_driver) == std::ssize(workers_);
  }

  // How many have such a frame in the latest round.
  std::ptrdiff_t workers_with(bool (*is_wanted)(const link::Frame&)) {
    const std::lock_guard lock(mutex_);
    return std::ranges::count_if(result_.rounds.back().workers, [is_wanted](const auto& worker) {
      for (const link::ProcessStacks& process : worker.second) {
        for (const link::ThreadStack& thread : process.threads) {
          if (std::ranges::any_of(thread.frames, is_wanted)) return true;
        }
      }
      return false;
    });
  }

  static void run_all(const std::vector<std::function<void()>>& tasks) {
    std::atomic<std::size_t> next = 0;
    std::vector<std::jthread> threads(std::min(tasks.size(), kParallelReads));
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (std::size_t index = next++; index < tasks.size(); index = next++) tasks[index]();
      });
    }
  }

  void add_process(int rank, const link::ProcessStacks& process) {
    change([&](link::StacksRead& result) {
      link::WorkerStacks& worker = result.rounds.back().workers[rank];
      if (!worker.empty() && worker.back().pid == process.pid) worker.pop_back();
      worker.push_back(process);
    });
  }

  void add_counts(const std::vector<link::CollectiveCount>& counts) {
    change([&](link::StacksRead& result) {
      std::ranges::copy(counts, std::back_inserter(result.rounds.back().counts));
    });
  }

  void change(const std::function<void(link::StacksRead&)>& edit) {
    const std::lock_guard lock(mutex_);
    edit(result_);
  }

  const Assignment assignment_;
  std::map<int, int> workers_;  // pids by rank
  const Clock::time_point began_ = Clock::now();
  std::mutex mutex_;  // for all below
  std::condition_variable finished_;
  link::StacksRead result_;
  bool is_finished_ = false;
};

}  // namespace
}  // namespace platoon::stacks

int main() {
  using namespace platoon;
  // It is started from memory, and would be listed by a descriptor's number.
  ::prctl(PR_SET_NAME, link::kStackReader);
  std::signal(SIGPIPE, SIG_IGN);
  try {
    stacks::Reader reader(stacks::receive_assignment());
    ::_exit(write_all(STDOUT_FILENO, reader.run()) ? 0 : 1);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "platoon-stacks: %s\n", error.what());
    return 1;
  }
}
