#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <platoon/group.hpp>

#include "collectives/common/job_handle.hpp"
#include "controller/client.hpp"

namespace platoon::worker {

// What the collectives need of the job, and what the rest of a Worker does.
class WorkerJob : public collectives::JobHandle {
 public:
  // Null in a program that was started by hand.
  virtual controller::Client* client() = 0;
  // What `put` and `get` put before their keys.
  virtual std::string key_prefix() const = 0;
  // Counts as progress, like a collective.
  virtual void record_activity() = 0;
};

// Joins the job of the launcher that started this process; null if none did.
// Throws a std::exception if there is such a job and it cannot be joined.
std::unique_ptr<WorkerJob> join_launched_job();
// The same, for some of its ranks alone, under a name that no others use.
std::unique_ptr<WorkerJob> join_launched_job(const std::string& name,
                                             const std::vector<int>& participants);

// The ordinal of this worker's device in this process; 0 if it was started by hand.
int device_index();

// Starts an Engine in the job that `find_job` gives, or in a job of one if that is null, and
// returns the group of its participants once they have all joined. Throws Error, or what the check
// threw.
Group join(const std::function<std::unique_ptr<WorkerJob>()>& find_job,
           const std::function<void()>& interrupt_check,
           collectives::Clock::duration timeout = collectives::Clock::duration::max());

// Throws Error unless the worker of this `rank` can form a group of `members`.
void check_members(std::vector<int> members, int rank, int job_size);

}  // namespace platoon::worker
