#pragma once

// Kills a command that logs in to a host, without cutting off the user's other sessions.
//
// With ControlPersist, ssh leaves a master connection in the background, which other jobs share.
// The master leaves the process group, but the proxy that carries it stays a child of ssh.

#include "base/children.hpp"

namespace platoon::launcher {

// Kills `command` and its descendants, except for what an ssh among them has started. A proxy that
// no master uses sees its input end. `may_kill_own_proxy` is for an ssh that leaves no master.
void kill_login(const Child& command, bool may_kill_own_proxy);

}  // namespace platoon::launcher
