#pragma once

// What the keeper and agent of a sweep's run get from the queue's agent, or from the fork server
// that has made them (see preload/sweep_servers.hpp). It comes in variables, which are removed.

#include <sys/types.h>

#include <string>

#include "base/fd.hpp"

namespace platoon::agent {

inline constexpr const char* kQueueSocketVariable = "_PLATOON_QUEUE_SOCKET";
inline constexpr const char* kWhyUnfitVariable = "_PLATOON_WHY_UNFIT";
inline constexpr const char* kScratchIdVariable = "_PLATOON_SCRATCH_ID";

// Any other keeper and agent find all of this empty.
struct Inheritance {
  Fd queue_socket;
  std::string why_unfit;  // the sweep's fork server
  // The rest is there only after a fork server, which has forked keeper and agent already.
  Fd keeper_socket;     // this process's end
  pid_t agent_pid = 0;  // 0 in the agent
  std::string scratch_id;
  pid_t server_pid = 0;
  Fd server_socket;
};

// The first call must come before there are threads or children.
Inheritance& inheritance();

// Leaves `fd` open across exec, and returns its number. The caller must close it after one spawn.
std::string pass_to_next_child(const Fd& fd);

}  // namespace platoon::agent
