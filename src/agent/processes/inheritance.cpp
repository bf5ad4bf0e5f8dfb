#include "agent/processes/inheritance.hpp"

#include <fcntl.h>

#include <cstdlib>

#include "base/text.hpp"

namespace platoon::agent {
namespace {

std::string take_variable(const char* name) {
  const char* found = std::getenv(name);
  std::string value = found != nullptr ? found : "";
  ::unsetenv(name);
  return value;
}

pid_t take_pid(const char* name) { return parse_number<pid_t>(take_variable(name)).value_or(0); }

Fd take_socket(const char* name) {
  const int number = parse_number<int>(take_variable(name)).value_or(-1);
  return number >= 0 && ::fcntl(number, F_SETFD, FD_CLOEXEC) == 0 ? Fd(number) : Fd();
}

}  // namespace

Inheritance& inheritance() {
  static Inheritance inherited{.queue_socket = take_socket(kQueueSocketVariable),
                               .why_unfit = take_variable(kWhyUnfitVariable),
                               .keeper_socket = take_socket("_PLATOON_KEEPER_SOCKET"),
                               .agent_pid = take_pid("_PLATOON_AGENT_PID"),
                               .scratch_id = take_variable(kScratchIdVariable),
                               .server_pid = take_pid("_PLATOON_SERVER_PID"),
                               .server_socket = take_socket("_PLATOON_SERVER_SOCKET")};
  return inherited;
}

std::string pass_to_next_child(const Fd& fd) {
  if (::fcntl(fd.get(), F_SETFD, 0) != 0) throw_errno("cannot pass a descriptor on");
  return std::to_string(fd.get());
}

}  // namespace platoon::agent
