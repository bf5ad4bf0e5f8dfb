#include "launcher/watch/slurm/slurm_tools.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include <fmt/core.h>

#include "base/fd.hpp"
#include "base/problem.hpp"
#include "base/text.hpp"

namespace platoon::launcher::watch {
namespace {

constexpr std::chrono::seconds kSqueueTimeout{5};
constexpr std::chrono::milliseconds kToolPollInterval{2};
constexpr std::size_t kMaxToolBytes = std::size_t{64} << 20;

std::string written_to(const Fd& file) {
  return read_file(fmt::format("/proc/self/fd/{}", file.get()), kMaxToolBytes);
}

}  // namespace

SpawnRequest slurm_tool(std::vector<std::string> words) {
  Environment environment = current_environment();
  const std::optional<std::string> path = find_system_program(words.front(), environment);
  if (!path) {
    throw ProblemError(Problem::Code::launcher_failed,
                       fmt::format("there is no {} on {}", words.front(), this_host_name()),
                       "use a login node of the cluster, with Slurm's commands in PATH");
  }
  // Such defaults would hide jobs from squeue and scancel. sbatch passes all on to the job.
  std::erase_if(environment, [&words](const auto& variable) {
    return words.front() != "sbatch" &&
           (variable.first.starts_with("SQUEUE_") || variable.first.starts_with("SCANCEL_"));
  });
  return {.path = *path,
          .arguments = std::move(words),
          .environment = std::move(environment),
          .dies_with_parent = true};
}

ToolResult run_slurm_tool(std::vector<std::string> words, std::chrono::seconds timeout,
                          const std::string& input) {
  SpawnRequest request = slurm_tool(std::move(words));
  const Fd in = memory_file_of(input);
  const Fd out = make_shared_memory(0);
  const Fd error = make_shared_memory(0);
  request.input = in.get();
  request.output = out.get();
  request.error = error.get();
  const pid_t pid = spawn(request);
  const Clock::time_point deadline = Clock::now() + timeout;
  int status = W_EXITCODE(1, 0);
  while (::waitpid(pid, &status, WNOHANG) == 0) {
    if (Clock::now() > deadline) ::kill(-pid, SIGKILL);
    std::this_thread::sleep_for(kToolPollInterval);
  }
  return {ExitStatus::from_wait_status(status), written_to(out), written_to(error)};
}

std::string complaint_of(const std::string& tool, const ToolResult& result) {
  if (!trim(result.error).empty()) return join(nonblank_lines(result.error), "\n  ");
  return tool + (result.status.signal == SIGKILL ? " did not answer in time"
                                                 : " " + result.status.describe());
}

std::string slurm_setting(const std::string& name, std::chrono::seconds timeout) {
  const ToolResult result = run_slurm_tool({"scontrol", "show", "config"}, timeout);
  for (const std::string& line : nonblank_lines(result.output)) {
    const std::vector<std::string> sides = split(line, '=');
    if (sides.size() == 2 && trim(sides[0]) == name) return std::string(trim(sides[1]));
  }
  throw ProblemError(Problem::Code::launcher_failed,
                     fmt::format("`scontrol show config` does not tell Slurm's {}:\n  {}", name,
                                 complaint_of("scontrol", result)));
}

bool SlurmTask::is_pending() const {
  return state == "PENDING" || state.starts_with("REQUEUE") || state == "SPECIAL_EXIT" ||
         state == "RESV_DEL_HOLD";
}

// A state of a later Slurm counts as unfinished, until squeue drops the job.
bool SlurmTask::has_ended() const {
  constexpr std::string_view kEnds[] = {"BOOT_FAIL",     "CANCELLED", "COMPLETED",
                                        "DEADLINE",      "FAILED",    "NODE_FAIL",
                                        "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"};
  return std::ranges::count(kEnds, state) > 0;
}

std::optional<std::map<std::string, SlurmTasks>> list_slurm_jobs() {
  ToolResult result;
  try {
    result = run_slurm_tool(
        {"squeue", "--noheader", "--all", "--array", "--states=all",
         fmt::format("--user={}", ::getuid()),
         "--Format=ArrayJobID:0|,ArrayTaskID:0|,State:0|,RestartCnt:0|,NodeList:0|,Reason:0"},
        kSqueueTimeout);
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
  if (!result.status.succeeded()) return std::nullopt;
  std::map<std::string, SlurmTasks> jobs;
  for (const std::string& line : nonblank_lines(result.output)) {
    if (line.starts_with("CLUSTER:")) continue;
    const std::vector<std::string> cells = split(line, '|');
    // A job that is missing counts as ended, so an answer that is not understood must not count.
    if (cells.size() < 6 || !parse_number<long>(cells[0])) return std::nullopt;
    jobs[cells[0]][parse_number<int>(cells[1]).value_or(0)] = {
        cells[2], parse_number<int>(cells[3]).value_or(0), cells[4], cells[5]};
  }
  return jobs;
}

}  // namespace platoon::launcher::watch
