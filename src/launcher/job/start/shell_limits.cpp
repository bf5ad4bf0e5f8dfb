#include "launcher/job/start/shell_limits.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <sstream>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace platoon::launcher {
namespace {

// What Linux gives every process. Terminals and systemd raise their own limit and reset their
// children's to this, which is no choice of the user's.
constexpr std::uint64_t kStockOpenFiles = 1024;

std::string read_process_file(pid_t pid, const char* name) {
  return "\n" + read_file_or_empty("/proc/" + std::to_string(pid) + "/" + name, 8192);
}

// The first word after `label`, which starts a line.
std::string word_after(const std::string& table, std::string_view label) {
  const std::size_t found = table.find("\n" + std::string(label));
  std::string word;
  if (found != std::string::npos)
    std::istringstream(table.substr(found + 1 + label.size())) >> word;
  return word;
}

// The ancestor that has the limits with which this machine logged the user in. That is the nearest
// one of another user, such as sshd or login, unless it is init, which applies no user's limits to
// itself. Failing that, it is the user's oldest.
pid_t login_process() {
  const std::string user = std::to_string(::getuid());
  pid_t oldest = ::getpid();
  for (pid_t pid = ::getppid(); pid > 0;) {
    const std::string status = read_process_file(pid, "status");
    const std::string owner = word_after(status, "Uid:");
    if (owner != user) return owner.empty() || pid == 1 ? oldest : pid;
    oldest = pid;
    pid = parse_number<pid_t>(word_after(status, "PPid:")).value_or(0);
  }
  return oldest;
}

link::ShellLimits read_shell_limits() {
  link::ShellLimits shell{own_limits()};
  const std::string at_login = read_process_file(login_process(), "limits");
  for (const LimitKind& kind : limit_kinds()) {
    const std::string before = word_after(at_login, kind.label);
    const auto now = shell.limits.soft.find(kind.resource);
    if (before.empty() || now == shell.limits.soft.end()) continue;
    if (kind.resource == RLIMIT_NOFILE && now->second == kStockOpenFiles) continue;
    if (now->second != parse_number<std::uint64_t>(before).value_or(RLIM_INFINITY)) {
      shell.chosen.push_back(kind.resource);
    }
  }
  return shell;
}

}  // namespace

const link::ShellLimits& shell_limits() {
  static const link::ShellLimits limits = read_shell_limits();
  return limits;
}

}  // namespace platoon::launcher
