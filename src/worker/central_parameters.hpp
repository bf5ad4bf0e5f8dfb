#pragma once

// The private state of the public CentralParameters. It has a header because Worker constructs it.

#include <atomic>
#include <memory>
#include <thread>
#include <vector>

#include <platoon/param_sync.hpp>

#include "collectives/gpu/local_work.hpp"
#include "worker/central_store.hpp"

namespace platoon::param_sync {

struct CentralParameters::State {
  using Buffers = std::span<const Buffer>;
  class ScopedAccess;

  explicit State(const worker::WorkerSession& owner) : session(owner) {}

  worker::CentralStore& store();
  bool holds_lock() const { return holder == std::this_thread::get_id(); }
  // Checks `local`, and returns its buffers with each GPU buffer replaced by staging memory on the
  // host. It copies no data.
  std::vector<Buffer> on_host(Buffers local);
  void copy(Buffers from, Buffers to);

  const worker::WorkerSession& session;
  std::unique_ptr<worker::CentralStore> opened_store;
  std::atomic<std::thread::id> holder;

  // Set by `init`.
  std::shared_ptr<Rule> rule;
  bool is_open = false;
  worker::Packing packing;
  std::vector<Buffer> values;

  // These are made when the first GPU buffer is used.
  std::unique_ptr<collectives::gpu::LocalWork> gpu;
  std::vector<std::byte> staging;
};

}  // namespace platoon::param_sync
