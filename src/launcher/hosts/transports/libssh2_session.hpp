#pragma once

// Runs a command on a host through libssh2, which saves an ssh process for each host.

#include <optional>

#include "base/children.hpp"
#include "launcher/hosts/transports/ssh_settings.hpp"

namespace platoon::launcher {

// Logs in, runs `command` with its input and output joined to `socket`, and reports its end as
// `ssh` would. It blocks, so give it a thread; closing the other end of `socket` cancels it.
// Returns nothing, with `socket` untouched, if libssh2 cannot verify the host key or cannot log in.
// The caller then falls back to the system's ssh.
std::optional<ToolResult> run_with_libssh2(const PlainLogin& login, const char* command,
                                           int socket);

}  // namespace platoon::launcher
