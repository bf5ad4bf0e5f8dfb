#pragma once

#include <optional>

#include "base/children.hpp"
#include "launcher/hosts/transports/ssh_settings.hpp"

namespace platoon::launcher {

// Logs in, runs `command` with its input and output joined to `socket`, and says how it ended as
// `ssh` would. It blocks, so give it a thread; closing the other end of `socket` cancels it.
// Returns nothing, with `socket` untouched, where libssh2 cannot vouch for the host key or cannot
// log in: the system's ssh has the last word on those.
std::optional<ToolResult> run_with_libssh2(const PlainLogin& login, const char* command,
                                           int socket);

}  // namespace platoon::launcher
