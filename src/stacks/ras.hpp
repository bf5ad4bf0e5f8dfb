#pragma once

// Asks NCCL's RAS, which NCCL has since 2.24, how many collectives each rank of the job has begun.

#include <string>
#include <vector>

#include "link/stacks.hpp"

namespace platoon::stacks {

// Empty if nothing answers on that port of this host. A version that has no JSON is asked only
// if it `accepts_text`.
std::vector<link::CollectiveCount> ask_ras(int port, bool accepts_text);

// The reply is JSON since NCCL 2.28.7. The text of earlier versions has counts only where they
// differ, and names only the ranks that are in the minority.
std::vector<link::CollectiveCount> counts_in_ras_reply(const std::string& reply);

}  // namespace platoon::stacks
