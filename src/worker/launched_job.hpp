#pragma once

#include <memory>
#include <string>
#include <vector>

#include "worker/job.hpp"

namespace platoon::worker {

// Joins the job of the launcher that started this process; null if none did.
// Throws a std::exception if there is such a job and it cannot be joined.
std::unique_ptr<Job> join_launched_job();
// The same, for some of its ranks alone, under a name that no others use.
std::unique_ptr<Job> join_launched_job(const std::string& name,
                                       const std::vector<int>& participants);

// The ordinal of this worker's device in this process; 0 if it was started by hand.
int device_index();

}  // namespace platoon::worker
