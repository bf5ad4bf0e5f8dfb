#pragma once

// The simulated streams of this process's GPU. A thread runs their work late, and picks among the
// streams in a seeded random order, so that a missing wait shows.

#include <cuda.h>

#include <deque>
#include <functional>
#include <memory>
#include <mutex>

#include "gpu/simulator/ordering.hpp"

namespace simulator {

// One item in a stream. It returns false while it has to wait, and is then tried again. It throws
// CudaFailure for a fault of the GPU.
using Work = std::function<bool(StreamClock&)>;

struct CudaFailure {
  CUresult result;
};

// Guards all of the simulator in this process. A call that blocks releases it meanwhile.
std::mutex& big_lock();
// Returns the GPU's fault, if any. A fault ends all work and fails every later call.
CUresult fault();

}  // namespace simulator

struct CUstream_st {
  struct Step {
    simulator::Work work;
    simulator::Clock known;
    std::uint64_t serial;
    bool started = false;
  };

  simulator::StreamClock stream_clock;
  std::deque<Step> steps;
  bool destroyed = false;
};

namespace simulator {

CUstream make_stream();
// Also accepts the handles of the default streams.
CUstream_st& stream_of(CUstream handle);
// Blocks while the stream is full.
void enqueue(CUstream handle, Work work);
bool is_full(CUstream handle);

bool query(CUstream handle);
void synchronize(CUstream handle);
void synchronize_all();
void block_until(const std::function<bool()>& is_done);

}  // namespace simulator
