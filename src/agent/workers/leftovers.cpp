#include "agent/workers/leftovers.hpp"

#include <csignal>
#include <system_error>
#include <thread>

#include "agent/processes/process_tree.hpp"
#include "link/local_socket.hpp"
#include "link/worker_socket.hpp"

namespace platoon::agent {
namespace {

bool has_listener(const std::string& socket) {
  try {
    link::local_socket::connect(socket, SOCK_SEQPACKET | SOCK_NONBLOCK);
    return true;
  } catch (const std::system_error& error) {
    return error.code() != std::errc::connection_refused;
  }
}

}  // namespace

std::string worker_socket_prefix(const std::string& job_id, int host) {
  return "platoon-agent-" + job_id + "-" + std::to_string(host) + "-";
}

void kill_leftovers(const std::string& job_id, int host) {
  const std::string prefix = worker_socket_prefix(job_id, host);
  const auto is_left = [&](pid_t pid) {
    const std::string socket = variable_of(pid, link::worker_socket::kSocketVariable);
    return socket.starts_with(prefix) && !has_listener(socket);
  };
  const auto deadline = std::chrono::steady_clock::now() + kKillTimeout;
  while (std::chrono::steady_clock::now() < deadline) {
    const std::vector<pid_t> left = list_sessions_of(is_left);
    if (left.empty()) return;
    for (const pid_t pid : left) ::kill(pid, SIGKILL);
    std::this_thread::sleep_for(kKillInterval);
  }
}

}  // namespace platoon::agent
