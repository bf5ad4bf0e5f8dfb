// platoon-agent: runs a job's workers on one host. Its standard input and output are the link to
// the launcher. It forks at once into the keeper and the agent proper.

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <exception>

#include "agent/agent.hpp"
#include "agent/processes/keeper.hpp"
#include "base/process.hpp"

int main(int argc, char** argv) {
  using namespace platoon;
  const bool is_in_container =
      argc == 3 && std::string_view(argv[1]) == agent::kInContainerArgument;
  if (::isatty(STDIN_FILENO) != 0) {
    std::fputs("platoon-agent is started by `platoon run`, not by hand.\n", stderr);
    return 2;
  }
  // An agent that another carries is started as /proc/self/exe, and would be listed as "exe".
  ::prctl(PR_SET_NAME, "platoon-agent");
  std::signal(SIGPIPE, SIG_IGN);
  // A scheduler sends these to every process of the job, and means them for the workers.
  for (const int signal : {SIGUSR1, SIGUSR2}) std::signal(signal, SIG_IGN);
  raise_open_file_limit();
  try {
    if (is_in_container) agent::join_agent_of_host(argv[2]);
    return agent::run_under_keeper([is_in_container](Fd keeper) {
      agent::Agent agent(duplicate(STDIN_FILENO), duplicate(STDOUT_FILENO), std::move(keeper),
                         is_in_container);
      agent.run();
      return 0;
    });
  } catch (const std::exception& error) {
    std::fprintf(stderr, "the agent failed: %s\n", error.what());
    return 1;
  }
}
