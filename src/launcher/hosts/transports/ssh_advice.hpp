#pragma once

#include <string>

#include "launcher/hosts/transports/transport.hpp"

namespace platoon::launcher {

// The exit code with which ssh reports its own failure rather than the remote command's.
inline constexpr int kSshFailed = 255;

// The end of an error stream: banners and login scripts come first, and the reason last.
std::string last_lines(const std::string& text, std::size_t count);

// Why an SSH session ended and what to do, from its exit status and error stream. `login` is what
// the user would type after `ssh`.
Problem explain_ssh_end(const ExitStatus& status, const std::string& errors,
                        const std::string& login);

// The same for `command`, which is that of --rsh for one host.
Problem explain_command_end(const ExitStatus& status, const std::string& errors,
                            const std::string& command);

}  // namespace platoon::launcher
