#pragma once

// A job's stacks with the equal ones merged: what `platoon stacks` shows, and stacks.json holds.
// Users keep that file, so a field is only ever added. docs/hangs.md describes them.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "launcher/hangs/diagnosis.hpp"

namespace platoon::launcher {

inline constexpr const char* kStacksFile = "stacks.json";
inline constexpr const char* kStacksTextFile = "stacks.txt";

struct MergedStacks {
  struct Stack {
    std::vector<int> ranks;
    std::vector<std::string> hosts;
    std::string role;  // "script"; or "process" or "thread", for any other of a worker's
    std::string name;  // of the process or the thread
    int count = 0;     // of threads that have this stack
    int pid = 0;       // of the first
    std::string waits_in;
    std::string note;  // its condition, its end, or why its frames are missing
    link::Frames frames;
  };

  std::string time;
  int attempt = 0;
  std::string summary;
  std::vector<int> blamed;
  std::vector<Stack> stacks;  // the odd ones first
};

// A Python thread keeps its native frames only if its rank `wants_native`.
MergedStacks merge_stacks(const JobStacks& job, const Diagnosis& diagnosis,
                          const std::function<bool(int rank)>& wants_native);

// Leaves out the other ranks, and Python's native frames unless they are wanted.
void narrow(MergedStacks& merged, const std::function<bool(int rank)>& is_wanted,
            bool wants_native);

std::string to_json(const MergedStacks& merged);
// Nothing if `text` is not that of a stacks.json.
std::optional<MergedStacks> merged_stacks_from_json(std::string_view text);

}  // namespace platoon::launcher
