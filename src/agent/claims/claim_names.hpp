#pragma once

// Claims as the names of listening abstract sockets, which every user of the host can list and the
// kernel removes when their process dies. Agents of all releases read each other's names, so a form
// never changes; a new one gets a new letter. Numbers are hexadecimal.
//
//   platoon-g1/l/GPU                                          locked by a job that wants it free
//   platoon-g1/h/NONCE/USER/JOB/QUEUED/SINCE/GPU/NAME         held by a job
//   platoon-g1/w/NONCE/USER/JOB/QUEUED/HELD/TURN/SIZE/RUNS/NAME   a job waits
//   platoon-g1/k/NONCE/JOB/GPU                                kept for a job that waits
//   platoon-g1/n/NONCE                                        an agent that wants news of changes
//
// NONCE tells apart the agents that publish for one job. USER is a user id.

#include <set>
#include <string>
#include <vector>

#include "link/claims.hpp"

namespace platoon::agent {

using ClaimNames = std::set<std::string>;

std::string lock_name(link::GpuKey gpu);
std::string subscriber_name(const std::string& nonce);
// These are for this process's user.
ClaimNames names_of(const link::Holder& holder, const std::string& nonce);
ClaimNames names_of(const link::Waiter& waiter, const std::string& nonce);

bool is_subscriber(const std::string& name);
// Whether `name` is that of a lock, a holder or a waiter, whose end may let another job start.
bool is_obstacle(const std::string& name);

// The names that are on this host now.
ClaimNames list_claim_names();
// Names of an unknown form are skipped. The waiters come in the order in which they would start.
link::Claims read_claims(const ClaimNames& names);

}  // namespace platoon::agent
