#include "gpu/simulator/streams.hpp"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "collectives/common/threads.hpp"
#include "gpu/simulator/settings.hpp"

namespace simulator {
namespace {

using std::chrono::microseconds;
using Timer = std::chrono::steady_clock;

constexpr std::size_t kStreamCapacity = 256;
// No work runs until none has been added for this long.
constexpr microseconds kLateness{60};
constexpr microseconds kPoll{50};

class Gpu {
 public:
  Gpu() {
    const platoon::collectives::BlockedSignals for_the_thread;
    std::thread([this] { serve(); }).detach();
  }

  void add(CUstream_st& stream, Work work) {
    block_until([&] { return stream.steps.size() < kStreamCapacity; });
    if (fault != CUDA_SUCCESS) throw CudaFailure{fault};
    stream.steps.push_back({std::move(work), seen_by_cpus(), serial_++});
    last_added_ = Timer::now();
    work_added_.notify_one();
  }

  void block_until(const std::function<bool()>& is_done) {
    work_done_.wait(big_lock(), [&] { return fault != CUDA_SUCCESS || is_done(); });
  }

  std::vector<CUstream> streams;
  CUresult fault = CUDA_SUCCESS;

 private:
  void serve() {
    std::unique_lock lock(big_lock());
    for (;;) {
      work_added_.wait(lock, [this] { return !busy_streams().empty(); });
      const bool ran = Timer::now() - last_added_ >= kLateness && run_a_step();
      if (ran) work_done_.notify_all();
      // Pause now and then, so that this process falls behind the others. Processes with even seeds
      // pause more often.
      const bool lags = random_() % (seed() % 2 == 0 ? 8 : 64) == 0;
      if (ran && !lags) continue;
      const microseconds pause = ran ? microseconds(random_() % 300) : kPoll;
      lock.unlock();
      std::this_thread::sleep_for(pause);
      lock.lock();
    }
  }

  std::vector<CUstream> busy_streams() const {
    std::vector<CUstream> busy = streams;
    std::erase_if(busy, [](CUstream stream) { return stream->steps.empty(); });
    return busy;
  }

  bool run_a_step() {
    std::vector<CUstream> busy = busy_streams();
    std::shuffle(busy.begin(), busy.end(), random_);
    if (one_queue_) {
      busy = {*std::min_element(busy.begin(), busy.end(), [](CUstream a, CUstream b) {
        return a->steps.front().serial < b->steps.front().serial;
      })};
    }
    try {
      return std::any_of(busy.begin(), busy.end(), try_first_step);
    } catch (const CudaFailure& failure) {
      fault = failure.result;
      for (CUstream stream : streams) stream->steps.clear();
      return true;
    }
  }

  static bool try_first_step(CUstream stream) {
    CUstream_st::Step& step = stream->steps.front();
    if (!std::exchange(step.started, true)) stream->stream_clock.step(step.known);
    if (!step.work(stream->stream_clock)) return false;
    stream->steps.pop_front();
    return true;
  }

  const bool one_queue_ = has_quirk("one-queue");
  std::mt19937_64 random_{seed()};
  std::uint64_t serial_ = 0;
  Timer::time_point last_added_;
  std::condition_variable work_added_;
  std::condition_variable_any work_done_;
};

// Never destroyed, since its thread runs until the process ends.
Gpu& gpu() {
  static Gpu& only = *new Gpu;
  return only;
}

}  // namespace

std::mutex& big_lock() {
  static std::mutex& only = *new std::mutex;
  return only;
}

CUresult fault() { return gpu().fault; }

CUstream make_stream() { return gpu().streams.emplace_back(new CUstream_st); }

// Only non-blocking streams are simulated, so the default streams need no implicit synchronisation.
CUstream_st& stream_of(CUstream handle) {
  if (handle == nullptr || handle == CU_STREAM_LEGACY) {
    static CUstream_st& legacy = *make_stream();
    return legacy;
  }
  if (handle == CU_STREAM_PER_THREAD) {
    thread_local CUstream_st& per_thread = *make_stream();
    return per_thread;
  }
  require(std::count(gpu().streams.begin(), gpu().streams.end(), handle) == 1 && !handle->destroyed,
          "a stream that does not exist");
  return *handle;
}

void enqueue(CUstream handle, Work work) { gpu().add(stream_of(handle), std::move(work)); }

bool is_full(CUstream handle) { return stream_of(handle).steps.size() >= kStreamCapacity; }

bool query(CUstream handle) {
  const CUstream_st& stream = stream_of(handle);
  if (stream.steps.empty()) note_seen_by_cpu(stream.stream_clock.clock);
  return stream.steps.empty();
}

void synchronize(CUstream handle) {
  block_until([&] { return query(handle); });
}

void synchronize_all() {
  block_until([] {
    return std::all_of(gpu().streams.begin(), gpu().streams.end(),
                       [](CUstream stream) { return stream->steps.empty(); });
  });
}

void block_until(const std::function<bool()>& is_done) { gpu().block_until(is_done); }

}  // namespace simulator
