#pragma once

// Saves a hung attempt's stacks with its logs, as JSON and as text.

#include "launcher/hangs/merged_stacks.hpp"
#include "launcher/job/logs/log_writer.hpp"

namespace platoon::launcher {

// They replace those that the attempt has saved before. Returns the text's path; empty if it is
// known that it could not be written.
std::string save_stacks(LogWriter& writer, int attempt, const JobStacks& job,
                        const Diagnosis& diagnosis);

}  // namespace platoon::launcher
