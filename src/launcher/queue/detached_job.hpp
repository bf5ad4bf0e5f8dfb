#pragma once

// A single job in the queue process.

#include "launcher/queue/queue_entry.hpp"
#include "launcher/queue/run_process.hpp"

namespace platoon::launcher {

class DetachedJob final : public QueueEntry {
 public:
  DetachedJob(const Context& context, Launch launch, Handlers handlers)
      : QueueEntry(context, std::move(launch), std::move(handlers)) {}

 private:
  void start(Grant& grant) override;
  void stop(const Signalled& request) override;
  void end(Grant& grant, const RunProcess::End& end);

  std::optional<RunProcess> process_;
};

}  // namespace platoon::launcher
