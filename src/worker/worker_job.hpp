#pragma once

// Finds the job that this process belongs to, and joins it. A process that the launcher started
// joins the launcher's job. A process that was started by hand is a job of one worker.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <platoon/group.hpp>

#include "collectives/common/job_handle.hpp"
#include "controller/client.hpp"

namespace platoon::worker {

// Extends the collectives' view of the job with what the rest of a Worker needs.
class WorkerJob : public collectives::JobHandle {
 public:
  // Returns null in a program that was started by hand.
  virtual controller::Client* client() = 0;
  // The prefix that `put` and `get` add to their keys.
  virtual std::string key_prefix() const = 0;
  // Tells the agent of a call other than a collective, which also counts as progress.
  virtual void record_activity() = 0;
};

// Connects to the job of the launcher that started this process, or returns null if none did.
// Throws a std::exception if there is such a job and it cannot be joined.
std::unique_ptr<WorkerJob> join_launched_job();
// The same for a group of only some ranks. `name` must be unique within the job.
std::unique_ptr<WorkerJob> join_launched_job(const std::string& name,
                                             const std::vector<int>& participants);

// The ordinal of this worker's device in this process; 0 if it was started by hand.
int device_index();

// Starts an Engine in the job that `find_job` returns, or in a job of one if it returns null.
// Returns the group of the job's participants once they have all joined. Throws Error, or what the
// interrupt check threw.
Group join(const std::function<std::unique_ptr<WorkerJob>()>& find_job,
           const std::function<void()>& interrupt_check,
           collectives::Clock::duration timeout = collectives::Clock::duration::max());

// Throws Error unless the worker of this `rank` can form a group of `members`.
void check_members(std::vector<int> members, int rank, int job_size);

}  // namespace platoon::worker
