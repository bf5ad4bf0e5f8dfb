#pragma once

// Turns the exit status and error output of ssh, or of the command of --rsh, into a Problem with a
// fix.

#include <string>

#include "launcher/hosts/transports/transport.hpp"

namespace platoon::launcher {

// The exit code with which ssh reports its own failure rather than the remote command's.
inline constexpr int kSshFailed = 255;

// The advice for a login that works, but in which the command does not run.
inline constexpr const char* kLoginScriptFix =
    "a login script such as ~/.bashrc may start another shell, read its input, wait or exit only "
    "in an interactive login";

// The last lines of an error stream, where the reason follows any banners and login scripts.
std::string last_lines(const std::string& text, std::size_t count);

// Why an SSH session ended and what to do, from its exit status and error stream. `login` is what
// the user would type after `ssh`.
Problem explain_ssh_end(const ExitStatus& status, const std::string& errors,
                        const std::string& login);

// As explain_ssh_end, for the command of --rsh with the host filled in.
Problem explain_command_end(const ExitStatus& status, const std::string& errors,
                            const std::string& command);

}  // namespace platoon::launcher
