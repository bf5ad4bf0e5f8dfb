#pragma once

// Answers ReadStacks by running `platoon-stacks` on one attempt's workers. All that touches a
// worker's memory runs in another process or a thread of its own, because it blocks for as long as
// that worker is stuck in a page fault, and the agent's heartbeats must go on.

#include <list>
#include <map>

#include "agent/services/services.hpp"
#include "agent/stacks/reader_store.hpp"
#include "link/reader_protocol.hpp"

namespace platoon::agent {

class StackService {
 public:
  // `workers` maps ranks to pids. It and `readers` must outlive the service. `environment` is the
  // workers'.
  StackService(EventLoop& loop, Children& children, const ReaderStore& readers,
               const std::map<int, pid_t>& workers, Environment environment);

  // Has NCCL's RAS listen where no other job's does, unless the user has chosen a place. Returns
  // the variables that the workers need for that.
  Environment claim_ras_port();

  void serve(const link::ReadStacks& request, const SendReply& reply);
  // Kills the readers that run, and replies to their requests with no stacks.
  void cancel();

 private:
  struct ReaderRun {
    ReaderRun(EventLoop& loop, Fd near) : socket(loop, std::move(near)), timer(loop) {}

    AsyncFd socket;
    Timer timer;
    Fd result = make_shared_memory(0);
    Child reader;
    SendReply reply;
  };
  using RunPlace = std::list<ReaderRun>::iterator;

  void listen(ReaderRun& run);
  void finish(RunPlace run, link::Reply::Body body);

  EventLoop& loop_;
  Children& children_;
  const ReaderStore& readers_;
  const std::map<int, pid_t>& workers_;
  Environment environment_;
  int ras_port_ = 0;
  Fd ras_reservation_;
  std::list<ReaderRun> runs_;
};

}  // namespace platoon::agent
