#pragma once

// Asynchronous training, in which each worker syncs its parameters with one central copy whenever
// it likes.

#include <chrono>
#include <memory>
#include <span>

#include <platoon/buffer.hpp>
#include <platoon/error.hpp>

namespace platoon {
class Worker;
}

namespace platoon::param_sync {

// A rule says how a sync changes a worker's parameters and the central ones. Its buffers are in
// host memory.
class PLATOON_API Rule {
 public:
  virtual ~Rule() = default;
  // Changes both in place.
  virtual void update(std::span<const Buffer> local, std::span<const Buffer> central) = 0;
  // Called with the local parameters after `init`, and after each copy to or from the central ones.
  virtual void rebase(std::span<const Buffer> /*local*/) {}
};

// d = alpha (local - central); local -= d; central += d
class PLATOON_API Easgd : public Rule {
 public:
  explicit Easgd(double initial_alpha) : alpha(initial_alpha) {}
  void update(std::span<const Buffer> local, std::span<const Buffer> central) override;

  double alpha;
};

// central += local - (local after the last sync); local = central
class PLATOON_API Asgd : public Rule {
 public:
  Asgd();
  Asgd(const Asgd&) = delete;
  ~Asgd() override;

  void update(std::span<const Buffer> local, std::span<const Buffer> central) override;
  void rebase(std::span<const Buffer> local) override;

 private:
  struct PLATOON_INTERNAL State;
  std::unique_ptr<State> state_;
};

enum class Locking : bool { lock_free, locked };

// The job's one central copy, from Worker::central_parameters. One thread at a time may use it.
// `local` is this worker's parameters, in host or GPU memory, with the same types and counts in
// every call and on every worker.
class PLATOON_API CentralParameters {
 public:
  CentralParameters(const CentralParameters&) = delete;

  // Sets the rule. The first worker to call this also sets the central values to its own. It is not
  // a collective, so it waits for no other worker's call.
  void init(std::span<const Buffer> local, std::shared_ptr<Rule> rule);

  // A caller that holds the lock keeps it, whatever `locking` says.
  void sync(std::span<const Buffer> local, Locking locking = Locking::locked);
  void copy_to_local(std::span<const Buffer> local, Locking locking = Locking::locked);
  void copy_to_central(std::span<const Buffer> local, Locking locking = Locking::locked);

  // On one host, these are the central parameters themselves. On several hosts they are a snapshot,
  // which `lock` and the three calls above refresh, and `unlock` writes back. The buffers are valid
  // as long as the Worker.
  std::span<const Buffer> values() const;

  // The job's one lock, which needs no `init`. Waiting for it throws if its holder has ended.
  void lock();
  bool try_lock_for(std::chrono::nanoseconds timeout);
  void unlock();

 private:
  friend Worker;
  struct PLATOON_INTERNAL State;
  PLATOON_INTERNAL explicit CentralParameters(std::unique_ptr<State> state);
  PLATOON_INTERNAL ~CentralParameters();

  std::unique_ptr<State> state_;
};

}  // namespace platoon::param_sync
