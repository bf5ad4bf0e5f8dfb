#pragma once

#include <string>

#include "collectives/common/job.hpp"
#include "controller/client.hpp"

namespace platoon::worker {

// What the collectives need of the job, and what the rest of a Worker does.
class Job : public collectives::Job {
 public:
  // Null in a program that was started by hand.
  virtual controller::Client* client() = 0;
  // What `put` and `get` put before their keys.
  virtual std::string key_prefix() const = 0;
  // Counts as progress, like a collective.
  virtual void record_activity() = 0;
};

}  // namespace platoon::worker
