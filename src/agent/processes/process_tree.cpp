#include "agent/processes/process_tree.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <set>
#include <string_view>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace platoon::agent {
namespace {

struct Process {
  pid_t pid = 0;
  pid_t parent = 0;
  pid_t session = 0;
  char state = '?';
  std::string name;
  unsigned flags = 0;
  long cpu_ticks = 0;  // its own, and those of the children that it has reaped
  long resident_pages = 0;
};
using ByParent = std::multimap<pid_t, Process>;

constexpr std::size_t kLongestProcFile = std::size_t{2} << 20;

std::set<pid_t>& exempt_children() {
  static std::set<pid_t> pids;
  return pids;
}

// Empty if the process has just ended.
std::string read_about(pid_t pid, const char* file, std::size_t limit = 512) {
  return read_file_or_empty("/proc/" + std::to_string(pid) + "/" + file, limit);
}

std::optional<Process> look_up(pid_t pid) {
  // "PID (NAME) STATE PARENT GROUP SESSION TTY TTY-GROUP FLAGS ...", where NAME may hold anything.
  const std::string stat = read_about(pid, "stat");
  const std::size_t open = stat.find('(');
  const std::size_t close = stat.rfind(')');
  if (close == std::string::npos) return std::nullopt;
  Process process{.pid = pid, .name = stat.substr(open + 1, close - open - 1)};
  // After four counts of faults come four times; the resident pages are the seventh field after.
  long ticks[4] = {};
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the kernel's numbers fit.
  if (std::sscanf(
          stat.c_str() + close + 1,
          " %c %d %*d %d %*d %*d %u %*s %*s %*s %*s %ld %ld %ld %ld %*s %*s %*s %*s %*s %*s %ld",
          &process.state, &process.parent, &process.session, &process.flags, &ticks[0], &ticks[1],
          &ticks[2], &ticks[3], &process.resident_pages) != 9) {
    return std::nullopt;
  }
  process.cpu_ticks = ticks[0] + ticks[1] + ticks[2] + ticks[3];
  return process;
}

ByParent list_processes() {
  ByParent processes;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const auto pid = parse_number<pid_t>(entry.path().filename().native());
    if (const auto process = pid ? look_up(*pid) : std::nullopt) {
      processes.emplace(process->parent, *process);
    }
  }
  return processes;
}

ByParent list_all_but_exempt() {
  ByParent processes = list_processes();
  std::erase_if(processes,
                [](const auto& entry) { return exempt_children().contains(entry.second.pid); });
  return processes;
}

// `root` and all below it, parents first.
std::vector<Process> take_tree(ByParent& processes, Process root) {
  std::vector<Process> tree{std::move(root)};
  for (std::size_t i = 0; i < tree.size(); ++i) {
    while (auto child = processes.extract(tree[i].pid)) tree.push_back(std::move(child.mapped()));
  }
  return tree;
}

// By rank, for the workers that are still there.
std::map<int, std::vector<Process>> trees_of(const std::map<int, pid_t>& workers) {
  ByParent processes = list_processes();
  std::map<int, std::vector<Process>> trees;
  for (const auto& [rank, pid] : workers) {
    if (const auto worker = look_up(pid)) trees[rank] = take_tree(processes, *worker);
  }
  return trees;
}

std::uint64_t signal_mask(const std::string& status, const std::string& name) {
  const std::size_t at = status.find("\n" + name + ":");
  if (at == std::string::npos) return 0;
  return std::strtoull(status.c_str() + at + name.size() + 2, nullptr, 16);
}

// A process whose main thread alone has ended also shows as a zombie.
bool has_ended(const Process& process) {
  return process.state == 'Z' &&
         read_about(process.pid, "status", kLongestProcFile).find("\nThreads:\t1\n") !=
             std::string::npos;
}

std::vector<ProcessNode> describe_children(ByParent& processes, pid_t parent) {
  constexpr unsigned kForkedOnly = 0x40;  // PF_FORKNOEXEC of the kernel's sched.h
  std::vector<ProcessNode> nodes;
  while (const auto child = processes.extract(parent)) {
    if (has_ended(child.mapped())) continue;
    const pid_t pid = child.mapped().pid;
    const std::string waits_in = read_about(pid, "wchan");
    const std::string status = read_about(pid, "status", kLongestProcFile);
    ProcessNode node{.pid = pid,
                     .arguments = split(read_about(pid, "cmdline", kLongestProcFile), '\0'),
                     .waits_for_child = waits_in == "do_wait",
                     .is_stopped = child.mapped().state == 'T',
                     .is_fork = (child.mapped().flags & kForkedOnly) != 0,
                     .caught = signal_mask(status, "SigCgt"),
                     .ignored = signal_mask(status, "SigIgn"),
                     .children = describe_children(processes, pid)};
    node.arguments.pop_back();  // each argument ends in a NUL
    // All signals are blocked for a moment when a process starts a thread or a child. bash then
    // blocks only a few, SIGTERM among them, and that is no sign of a trap.
    const std::uint64_t blocked = signal_mask(status, "SigBlk");
    const bool blocks_all = ((blocked >> (SIGSEGV - 1)) & 1) != 0;
    if (!blocks_all && !node.is_shell()) node.caught |= blocked;
    // During sigwait, the kernel shows the awaited signals as not blocked.
    if (waits_in.find("sigtimedwait") != std::string::npos) node.caught = ~node.ignored;
    nodes.push_back(std::move(node));
  }
  return nodes;
}

std::vector<pid_t> list_descendants() {
  ByParent processes = list_all_but_exempt();
  std::vector<pid_t> pids;
  for (const Process& process : take_tree(processes, {::getpid()})) pids.push_back(process.pid);
  pids.erase(pids.begin());
  return pids;
}

}  // namespace

std::string ProcessNode::program() const {
  return arguments.empty() ? "" : base_name(arguments.front());
}

bool ProcessNode::is_shell() const {
  constexpr std::string_view kShells[] = {"sh",   "ash", "bash", "csh",  "dash",
                                          "fish", "ksh", "mksh", "tcsh", "zsh"};
  return std::ranges::count(kShells, program()) > 0;
}

void adopt_orphans() {
  if (::prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) throw_errno("cannot become a subreaper");
}

void set_exempt(pid_t child, bool is_exempt) {
  if (is_exempt) {
    exempt_children().insert(child);
  } else {
    exempt_children().erase(child);
  }
}

bool has_descendants() {
  if (!exempt_children().empty()) return !list_descendants().empty();
  siginfo_t info{};
  return ::waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

std::vector<ProcessNode> describe_descendants() {
  ByParent processes = list_all_but_exempt();
  return describe_children(processes, ::getpid());
}

std::string variable_of(pid_t pid, const std::string& name) {
  for (const std::string& entry : split(read_about(pid, "environ", kLongestProcFile), '\0')) {
    if (entry.starts_with(name + "=")) return entry.substr(name.size() + 1);
  }
  return "";
}

std::vector<pid_t> list_sessions_of(const std::function<bool(pid_t)>& is_wanted) {
  const ByParent all = list_processes();
  std::set<pid_t> sessions;
  for (const auto& [parent, process] : all) {
    if (process.session != 0 && is_wanted(process.pid)) sessions.insert(process.session);
  }
  ByParent untaken = all;
  std::vector<pid_t> pids;
  for (const auto& [parent, member] : all) {
    if (!sessions.contains(member.session)) continue;
    for (const Process& process : take_tree(untaken, member)) {
      if (!has_ended(process)) pids.push_back(process.pid);
    }
  }
  return pids;
}

std::vector<pid_t> kill_descendants() {
  std::vector<pid_t> descendants = list_descendants();
  for (const pid_t pid : descendants) ::kill(pid, SIGKILL);
  return descendants;
}

bool is_exiting(pid_t pid) {
  constexpr unsigned kExiting = 0x4;  // PF_EXITING of the kernel's sched.h
  const std::optional<Process> process = look_up(pid);
  return process && (process->state == 'Z' || (process->flags & kExiting) != 0);
}

std::vector<link::ProcessState> inspect_workers(const std::map<int, pid_t>& workers) {
  constexpr std::size_t kMostPerWorker = 64;
  std::vector<link::ProcessState> states;
  for (auto& [rank, tree] : trees_of(workers)) {
    tree.resize(std::min(tree.size(), kMostPerWorker));
    for (const Process& process : tree) {
      const std::string waits_in = read_about(process.pid, "wchan");
      states.push_back({rank, process.pid, process.name, process.state,
                        waits_in == "0" ? "" : waits_in, process.parent});
    }
  }
  return states;
}

std::map<int, TreeTotals> total_workers(const std::map<int, pid_t>& workers) {
  const std::chrono::milliseconds tick(1000 / ::sysconf(_SC_CLK_TCK));
  std::map<int, TreeTotals> totals;
  for (const auto& [rank, tree] : trees_of(workers)) {
    TreeTotals& total = totals[rank];
    total.state = tree.front().state;
    for (const Process& process : tree) {
      total.cpu_time += process.cpu_ticks * tick;
      total.resident_bytes += process.resident_pages * ::sysconf(_SC_PAGESIZE);
    }
  }
  return totals;
}

}  // namespace platoon::agent
