#pragma once

// This host's part in --sync: finding its rsync, checking the folder, and describing the files that
// the copy would replace.

#include "base/process.hpp"
#include "link/requests.hpp"

namespace platoon::agent {

// The path and environment of the login's rsync, or else of the workers'. Throws ProblemError.
SpawnRequest find_rsync(const link::SyncTarget& target);

// Both throw ProblemError.
void make_sync_folder(const link::SyncTarget& target);
void check_sync_target(const link::CheckSync& check);

link::FilesDescribed describe_files(const link::DescribeFiles& request);

}  // namespace platoon::agent
