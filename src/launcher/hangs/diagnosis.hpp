#pragma once

// Says which ranks the others wait for, and where each side is.

#include <string>
#include <vector>

#include "launcher/hangs/job_stacks.hpp"

namespace platoon::launcher {

struct Diagnosis {
  // "rank 5 on node2 is in __getitem__ (data.py:88); the other 15 wait for it in all_reduce
  // (train.py:141)". Empty if no rank waits.
  std::string text;
  std::vector<int> blamed;  // the likeliest first; empty if nothing sets any rank apart
  std::string waits_in;     // where most of the others are
};

enum class Tense : std::uint8_t { present, past };

Diagnosis diagnose(const JobStacks& job, Tense tense);

// "rank 5 on node2" or "ranks 0-4, 6-15 on 2 hosts". A long list is cut short, and counted.
std::string ranks_on_hosts(const std::vector<int>& ranks, const std::vector<std::string>& hosts);

}  // namespace platoon::launcher
