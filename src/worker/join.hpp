#pragma once

#include <functional>
#include <memory>
#include <vector>

#include <platoon/group.hpp>

#include "worker/job.hpp"

namespace platoon::worker {

// Starts an Engine in the job that `find_job` gives, or in a job of one if that is null, and
// returns the group of its participants once they have all joined. Throws Error, or what the check
// threw.
Group join(const std::function<std::unique_ptr<Job>()>& find_job,
           const std::function<void()>& interrupt_check,
           collectives::Clock::duration timeout = collectives::Clock::duration::max());

// Throws Error unless the worker of this `rank` can form a group of `members`.
void check_members(std::vector<int> members, int rank, int job_size);

}  // namespace platoon::worker
