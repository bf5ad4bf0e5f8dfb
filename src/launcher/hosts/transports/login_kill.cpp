#include "launcher/hosts/transports/login_kill.hpp"

#include <unistd.h>

#include <csignal>

#include <fmt/core.h>

#include "base/text.hpp"

namespace platoon::launcher {
namespace {

std::string read_task_file(pid_t pid, const char* name) {
  return read_file_or_empty(fmt::format("/proc/{0}/task/{0}/{1}", pid, name), 65536);
}

}  // namespace

void kill_login(const Child& command, bool may_kill_own_proxy) {
  if (command.pid() == 0) return;
  std::vector<pid_t> doomed{command.pid()};
  bool spares_some = false;
  for (std::size_t at = 0; at < doomed.size(); ++at) {
    const bool may_have_master = !(at == 0 && may_kill_own_proxy);
    if (may_have_master && read_task_file(doomed[at], "comm") == "ssh\n") {
      spares_some = true;
      continue;
    }
    for (const std::string& word : split(read_task_file(doomed[at], "children"), ' ')) {
      const auto child = parse_number<pid_t>(word);
      // A master that is just starting is a child too, in a group of its own.
      if (child && ::getpgid(*child) == command.pid()) doomed.push_back(*child);
    }
  }
  // The group also holds descendants whose parent has gone.
  if (!spares_some) return command.signal_group(SIGKILL);
  for (const pid_t pid : doomed) ::kill(pid, SIGKILL);
}

}  // namespace platoon::launcher
