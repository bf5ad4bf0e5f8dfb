#pragma once

// Hands a job to Slurm, or a sweep as an array. The batch script is always the same: it starts this
// executable, which loads the stored submission; see slurm_job.hpp.

#include <string>

#include "launcher/queue/launch.hpp"

namespace platoon::launcher {

struct SlurmReceipt {
  std::string log_folder;
  std::string slurm_job;
  std::string remarks;  // sbatch's warnings
};

// Throws config::Error if Platoon or Slurm refuses it, and ProblemError or std::system_error if
// something fails. Nothing of the job is then left.
SlurmReceipt submit_to_slurm(Launch launch);

}  // namespace platoon::launcher
