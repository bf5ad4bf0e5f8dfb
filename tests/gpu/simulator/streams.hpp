#pragma once

#include <cuda.h>

#include <deque>
#include <functional>
#include <memory>
#include <mutex>

#include "gpu/simulator/ordering.hpp"

// The work of this process's GPU. A thread runs it late, and takes the streams in a seeded order.

namespace simulator {

// Returns false while it has to wait, and is then tried again. It may throw Refusal, as a fault.
using Work = std::function<bool(StreamClock&)>;

struct CudaFailure {
  CUresult result;
};

// Guards all of the simulator in this process. Whatever blocks lets go of it meanwhile.
std::mutex& big_lock();
// A fault ends all work and fails every later call.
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
// Also takes the handles of the default streams.
CUstream_st& stream_of(CUstream handle);
// Blocks while the stream is full.
void enqueue(CUstream handle, Work work);
bool is_full(CUstream handle);

bool query(CUstream handle);
void synchronize(CUstream handle);
void synchronize_all();
void block_until(const std::function<bool()>& is_done);

}  // namespace simulator
