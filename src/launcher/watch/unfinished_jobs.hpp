#pragma once

// The jobs that a queue of this host has accepted, and has not seen to their end. Each is a link to
// its log folder, named ID@HOST, which outlasts a crash and the index's clean-up.

#include <string>
#include <vector>

#include "launcher/watch/job_index.hpp"

namespace platoon::launcher::watch {

// Returns when the link is on the disk. Throws std::system_error.
void mark_unfinished(const IndexEntry& job);
void unmark_unfinished(const std::string& job_id);

std::vector<IndexEntry> unfinished_jobs();

}  // namespace platoon::launcher::watch
