#pragma once

// Makes a job's folder, command and environment name its private copy in place of the real project.

#include "agent/snapshots/private_copy.hpp"
#include "link/requests.hpp"

namespace platoon::agent {

// An absolute path is changed if it names one of the snapshot's files, as an argument, as the value
// of --option=PATH or of a variable. A path that names a folder may be meant for results, and is
// changed only in PATH and PYTHONPATH.
void redirect_into(const PrivateCopy& copy, link::Prepare& job);

}  // namespace platoon::agent
