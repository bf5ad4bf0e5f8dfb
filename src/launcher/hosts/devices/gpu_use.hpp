#pragma once

// Says who uses a GPU: the jobs that have claimed it, or else the programs that run on it.

#include <string>

#include "launcher/hosts/devices/masks.hpp"

namespace platoon::launcher {

// A host's claims, as one job sees them.
struct ClaimsSeen {
  const link::Claims& claims;
  std::string job_id;  // whose own claims do not count
};

// "ada's job train (1f0c3e77ab52)".
std::string describe_claimant(const link::Claimant& who);

// "in use by ..."; empty if nobody uses it.
std::string describe_use(const VisibleGpu& gpu, const ClaimsSeen& seen);
// The same, or "kept for ..." if a job waits for it. Empty if the GPU is free.
std::string why_not_free(const VisibleGpu& gpu, const ClaimsSeen& seen);

}  // namespace platoon::launcher
