#pragma once

// Stacks as the reader would give them, for the places that need a GPU or hundreds of ranks.

#include "launcher/hangs/job_stacks.hpp"

namespace platoon::launcher {

inline link::Frame own_frame(const char* function, int line, const char* file = "/p/train.py") {
  return {function, file, line, false, true};
}

inline link::WorkerStacks worker_at(link::Frames frames, bool is_running = false) {
  return {
      {.pid = 7, .name = "python", .state = 'S', .threads = {{"", is_running, std::move(frames)}}}};
}

inline link::WorkerStacks working(int line) { return worker_at({own_frame("step", line)}); }

inline link::WorkerStacks in_collective(const char* name, int line, int caller = 200) {
  return worker_at({{name, "/v/site-packages/torch/distributed/distributed_c10d.py", 9},
                    own_frame("step", line),
                    own_frame("main", caller)});
}

inline link::WorkerStacks on_gpu(int line) {
  return worker_at({{"", "/usr/lib/libcuda.so.1", 0, true},
                    {"cudaStreamSynchronize", "/v/libcudart.so.12", 0, true},
                    own_frame("step", line)},
                   /*is_running=*/true);
}

// Each host has 8 ranks, and a rank's pid is 100 more than its local rank.
inline JobStacks job_with(const std::vector<link::WorkerStacks>& workers) {
  JobStacks job;
  for (int rank = 0; rank < std::ssize(workers); ++rank) {
    link::WorkerStacks worker = workers[rank];
    if (!worker.empty()) worker.front().pid = 100 + rank % 8;
    job.ranks[rank] = {"node" + std::to_string(1 + rank / 8), worker, position_of(worker)};
  }
  return job;
}

}  // namespace platoon::launcher
