#include "agent/processes/keeper.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <thread>

#include "agent/processes/inheritance.hpp"
#include "agent/processes/process_tree.hpp"
#include "agent/processes/scratch_folder.hpp"
#include "base/process.hpp"
#include "base/wire.hpp"
#include "link/local_socket.hpp"

namespace platoon::agent {
namespace {

// The wait is cut into parts, so that a pause of the whole host uses up only one.
constexpr int kWaitParts = 4;

constexpr std::string_view kHold = "hold";
constexpr std::string_view kCleanUp = "clean up";
constexpr std::chrono::seconds kCleanUpTimeout{15};
constexpr std::size_t kMaxCleanUpBytes = std::size_t{16} << 20;

struct CleanUpCommand {
  std::string path;
  std::vector<std::string> arguments;
  Environment environment;
  static auto fields(auto& self) { return std::tie(self.path, self.arguments, self.environment); }
};

// What the agent has given to the keeper.
struct Deposits {
  std::vector<Fd> held;
  Fd login;
  CleanUpCommand command;
};

volatile std::sig_atomic_t agent_pid = 0;

// A scheduler or a shutdown sends one of these to all processes of a job. The agent reports it, and
// the keeper is still there to clean up.
constexpr int kForwardedSignals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};

void forward_to_agent(int signal) {
  const int saved = errno;
  ::kill(agent_pid, signal);
  errno = saved;
}

// Returns true when the agent has ended, and false if it has frozen.
bool wait_for_agent(pid_t pid, int agent, Deposits& deposits) {
  pollfd watched[] = {{.fd = agent, .events = POLLIN}, {.fd = STDIN_FILENO, .events = POLLRDHUP}};
  pollfd& input = watched[1];
  int part_ms = -1;
  for (int silent_parts = 0; silent_parts < kWaitParts;) {
    if (TEMP_FAILURE_RETRY(::poll(watched, std::size(watched), part_ms)) == 0) {
      ++silent_parts;
      continue;
    }
    if (input.revents != 0) {
      // The link has ended, which an agent that is stopped by SIGSTOP would not notice.
      ::kill(pid, SIGCONT);
      input.fd = -1;
      continue;
    }
    std::optional<link::local_socket::Packet> packet = link::local_socket::receive(agent);
    if (!packet) return true;
    if (packet->bytes == kCleanUp) {
      deposits.command =
          wire::decode<CleanUpCommand>(read_all(packet->descriptor, kMaxCleanUpBytes));
      continue;
    }
    if (packet->descriptor && packet->bytes != kHold) {
      const int stream = std::stoi(packet->bytes);
      if (stream < 0) deposits.login = std::move(packet->descriptor);
      if (stream >= 0) ::dup2(packet->descriptor.get(), stream);
      if (stream == STDIN_FILENO) input.fd = STDIN_FILENO;
      continue;
    }
    if (packet->descriptor) {
      deposits.held.push_back(std::move(packet->descriptor));
      continue;
    }
    const auto timeout_ms = wire::decode<std::int64_t>(packet->bytes);
    part_ms = static_cast<int>(std::min<std::int64_t>(timeout_ms / kWaitParts + 1, INT_MAX));
    silent_parts = 0;
  }
  return false;
}

bool reap_finds_children_left() {
  pid_t pid = 0;
  while ((pid = ::waitpid(-1, nullptr, WNOHANG)) > 0) {
  }
  return pid == 0;
}

void run_to_end(const CleanUpCommand& command) {
  const auto deadline = std::chrono::steady_clock::now() + kCleanUpTimeout;
  try {
    const pid_t pid = spawn({command.path, command.arguments, command.environment});
    while (::waitpid(pid, nullptr, WNOHANG) == 0 && std::chrono::steady_clock::now() < deadline)
      std::this_thread::sleep_for(kKillInterval);
  } catch (const std::system_error& error) {
    std::fprintf(stderr, "%s\n", error.what());
  }
}

void clean_up(const CleanUpCommand& command) {
  if (!command.path.empty()) run_to_end(command);
  const auto deadline = std::chrono::steady_clock::now() + kKillTimeout;
  while (reap_finds_children_left()) {
    const std::vector<pid_t> left = kill_descendants();
    if (std::chrono::steady_clock::now() >= deadline) {
      for (const pid_t pid : left) std::fprintf(stderr, "process %d could not be killed\n", pid);
      break;
    }
    std::this_thread::sleep_for(kKillInterval);
  }
  ScratchFolder::remove_all();
}

}  // namespace

int run_under_keeper(const std::function<int(Fd keeper)>& agent) {
  std::signal(SIGCHLD, SIG_DFL);
  adopt_orphans();
  auto [keeper_side, agent_side] = make_socket_pair(SOCK_SEQPACKET);
  ScratchFolder::prefix();  // fixed before the fork, so that both processes share it
  Inheritance& inherited = inheritance();
  const bool is_forked = static_cast<bool>(inherited.keeper_socket);
  const pid_t keeper = is_forked && inherited.agent_pid == 0 ? ::getppid() : ::getpid();
  const pid_t child = is_forked ? inherited.agent_pid : ::fork();
  if (is_forked) (child == 0 ? agent_side : keeper_side) = std::move(inherited.keeper_socket);
  if (child < 0) throw_errno("cannot fork");
  if (child == 0) {
    keeper_side.close();
    adopt_orphans();
    const int code = agent(std::move(agent_side));
    // A keeper that is stopped by SIGSTOP would never exit.
    if (::getppid() == keeper) ::kill(keeper, SIGCONT);
    return code;
  }
  agent_side.close();
  // If both had one name, `killall platoon-agent` would leave nobody to clean up.
  ::prctl(PR_SET_NAME, "platoon-keeper");
  // If the keeper is stopped after the agent has gone, the exit of its parent wakes it.
  ::prctl(PR_SET_PDEATHSIG, SIGCONT);

  // The keeper holds the link open, so the launcher sees its end only once the host is clean.
  agent_pid = child;
  for (const int signal : kForwardedSignals) std::signal(signal, forward_to_agent);
  Deposits deposits;
  const bool has_ended = wait_for_agent(child, keeper_side.get(), deposits);
  // The agent's pid may soon be reused.
  for (const int signal : kForwardedSignals) std::signal(signal, SIG_IGN);
  if (!has_ended) {
    clean_up(deposits.command);
    std::fputs("the agent was frozen\n", stderr);
    return 1;
  }
  int wait_status = 0;
  TEMP_FAILURE_RETRY(::waitpid(child, &wait_status, 0));
  clean_up(deposits.command);
  const ExitStatus status = ExitStatus::from_wait_status(wait_status);
  if (status.signal != 0) std::fprintf(stderr, "the agent %s\n", status.describe().c_str());
  return status.succeeded() ? 0 : 1;
}

void send_keeper_heartbeat(int keeper, std::int64_t timeout_ms) {
  link::local_socket::send(keeper, wire::encode(timeout_ms), -1);
}

void leave_with_keeper(int keeper, int descriptor) {
  link::local_socket::send(keeper, kHold, descriptor);
}

void leave_clean_up_with_keeper(int keeper, const SpawnRequest& command) {
  const Fd file = memory_file_of(
      wire::encode(CleanUpCommand{command.path, command.arguments, command.environment}));
  link::local_socket::send(keeper, kCleanUp, file.get());
}

void give_keeper_stream(int keeper, int descriptor, int in_place_of) {
  link::local_socket::send(keeper, std::to_string(in_place_of), descriptor);
}

}  // namespace platoon::agent
