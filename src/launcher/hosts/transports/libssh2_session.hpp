#pragma once

// Runs a command on a host through libssh2, which saves an ssh process for each host.

#include <optional>

#include "base/children.hpp"
#include "launcher/hosts/transports/ssh_settings.hpp"

namespace platoon::launcher {

struct Libssh2Result {
  // How the session ended, as `ssh` would report it. Nothing if libssh2 could not log in and the
  // system's ssh may. The socket is then untouched.
  std::optional<ToolResult> end;
  // Whether the server will turn libssh2 away again, and count each time as a failed login.
  bool is_unfit = false;
  // If there are any, no connection was made. Try again with them in PlainLogin::looked_up.
  std::vector<std::string> files_to_look_up;
};

// Logs in, and runs `command` with its input and output joined to `socket`. It blocks, so give it a
// thread; closing the other end of `socket` cancels it.
Libssh2Result run_with_libssh2(const PlainLogin& login, const char* command, int socket);

}  // namespace platoon::launcher
