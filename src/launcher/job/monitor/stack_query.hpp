#pragma once

// Gathers the stacks of a job's workers from their hosts, and first sends the readers to a host
// that lacks them.

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "launcher/hangs/job_stacks.hpp"
#include "launcher/hosts/host_set.hpp"
#include "launcher/job/roster.hpp"

namespace platoon::launcher {

struct StackReadings {
  std::vector<JobStacks> rounds;         // at least one; each has every rank that was asked for
  std::chrono::milliseconds cpu_time{};  // on the host where the reading has cost the most
};

class StackQuery {
 public:
  using OnDone = std::function<void(StackReadings)>;

  StackQuery(EventLoop& loop, HostSet& hosts, const Roster& roster)
      : loop_(loop), hosts_(hosts), roster_(roster) {}

  // Calls back from the loop, at most a second or two after the request's timeout.
  [[nodiscard]] PendingRequest read(const link::ReadStacks& request, OnDone on_done);

 private:
  struct Gathering;
  using OnDelivered = std::function<void(const std::optional<Problem>&)>;
  // It goes on when those who wait for it give up, so that a slow link gets there in the end.
  struct Delivery {
    PendingRequest piece;
    std::vector<OnDelivered> waiting;
  };

  struct Readers {
    std::string python;
    std::string stacks;
  };

  void ask(const std::shared_ptr<Gathering>& gathering, HostId host, bool may_deliver);
  void deliver(HostId host, OnDelivered on_delivered);
  void send_piece(HostId host, bool is_python_reader, std::size_t offset);
  void end_delivery(HostId host, const std::optional<Problem>& problem);
  StackReadings readings_of(const Gathering& gathering) const;

  EventLoop& loop_;
  HostSet& hosts_;
  const Roster& roster_;
  std::map<HostId, Delivery> deliveries_;
  std::map<std::string, Readers> readers_;  // by processor; held only while they are being sent
};

}  // namespace platoon::launcher
