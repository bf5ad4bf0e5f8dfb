#include "agent/workers/stop_signals.hpp"

#include <algorithm>
#include <csignal>

#include "agent/workers/shell_traps.hpp"
#include "base/text.hpp"

namespace platoon::agent {
namespace {

// Reading /proc is not free, so the looks grow rarer as a save goes on.
constexpr Clock::duration kShortestLook = std::chrono::milliseconds(10);
constexpr Clock::duration kLongestLook = std::chrono::milliseconds(250);
constexpr int kAgePerLook = 8;
// How long a process has to pass its signal on to its children, or their last output to the agent.
constexpr Clock::duration kForwardingTime = std::chrono::seconds(1);

// Whether the command line of `outer` ends in that of a process below it. An interpreter that
// `outer` has put in front is left out, as `uv run train.py` runs `python train.py`.
bool ends_in_command_below(const ProcessNode& outer, const ProcessNode& below) {
  return std::ranges::any_of(below.children, [&](const ProcessNode& child) {
    const std::vector<std::string>& words = child.arguments;
    const bool has_interpreter = words.size() > 1 && child.program().starts_with("python");
    const std::size_t count = words.size() - (has_interpreter ? 1 : 0);
    const auto same_file = [](const std::string& one, const std::string& other) {
      return base_name(one) == base_name(other);
    };
    // A fork has its parent's own command line.
    const bool is_tail = count > 0 && words != outer.arguments && count < outer.arguments.size() &&
                         std::equal(words.rbegin(), words.rbegin() + static_cast<long>(count),
                                    outer.arguments.rbegin(), same_file);
    return is_tail || (child.is_shell() && ends_in_command_below(outer, child));
  });
}

// Whether `process` runs a Python file and catches SIGTERM. A data loader's helpers do not: they
// are forks with the command line of `parent`, or are started with -c.
bool is_saving_script(const ProcessNode& process, const ProcessNode& parent) {
  const std::vector<std::string>& words = process.arguments;
  if (words == parent.arguments || !process.program().starts_with("python")) return false;
  const auto file = std::find_if(words.begin() + 1, words.end(),
                                 [](const std::string& word) { return word != "-u"; });
  return file != words.end() && file->ends_with(".py") && process.catches(SIGTERM);
}

// Whether the process is there only to run another.
bool is_wrapper(const ProcessNode& process) {
  if (process.is_shell() || process.program() == "make") return true;
  // On SIGINT, subprocess.run would kill such a script in the middle of its save.
  const bool runs_script = std::ranges::any_of(
      process.children, [&](const ProcessNode& child) { return is_saving_script(child, process); });
  const bool only_waits = process.waits_for_child && process.children.size() == 1;
  if ((runs_script || only_waits) && !process.catches(SIGTERM)) return true;
  return ends_in_command_below(process, process);
}

bool signal_catchers(const ProcessNode& process, int signal) {
  const bool has_handler = process.is_shell() ? has_trap(process, signal) : process.catches(signal);
  if (has_handler) return ::kill(process.pid, signal) == 0;
  if (!is_wrapper(process)) return false;
  bool has_found = false;
  for (const ProcessNode& child : process.children) has_found |= signal_catchers(child, signal);
  return has_found;
}

bool is_worker(const std::map<int, pid_t>& workers, const ProcessNode& process) {
  return std::ranges::any_of(workers, [&](const auto& one) { return one.second == process.pid; });
}

}  // namespace

StopSignals::StopSignals(EventLoop& loop, const std::map<int, pid_t>& workers,
                         Clock::duration grace, bool is_ctrl_c)
    : workers_(workers), grace_(grace), is_ctrl_c_(is_ctrl_c), timer_(loop) {
  advance();
}

void StopSignals::advance() {
  const std::vector<ProcessNode> children = describe_descendants();
  if (older_.empty()) {
    for (const ProcessNode& child : children) note_older(child);
  }
  // Any worker may still need an orphan, such as a server that one of them has started.
  for (const ProcessNode& child : children) {
    if (workers_.empty() || is_worker(workers_, child)) visit(child);
  }
  timer_.start(std::clamp((Clock::now() - began_at_) / kAgePerLook, kShortestLook, kLongestLook),
               [this] { advance(); });
}

int StopSignals::signal_sent_to(pid_t pid) const { return sent_.contains(pid) ? sent_.at(pid) : 0; }

void StopSignals::note_older(const ProcessNode& process) {
  older_.insert(process.pid);
  for (const ProcessNode& child : process.children) note_older(child);
}

int StopSignals::signal_for(const ProcessNode& process) const {
  return is_ctrl_c_ && !process.catches(SIGTERM) && process.catches(SIGINT) ? SIGINT : SIGTERM;
}

bool StopSignals::may_save(const ProcessNode& process) const {
  if (sent_.contains(process.pid)) return saving_.contains(process.pid);
  if (held_.contains(process.pid)) return true;
  // What a wrapper starts after its script has ended has nothing to save.
  if (!older_.contains(process.pid)) return false;
  return process.catches(signal_for(process)) || !saving_children(process).empty();
}

// None unless `process` is a wrapper.
std::vector<const ProcessNode*> StopSignals::saving_children(const ProcessNode& process) const {
  std::vector<const ProcessNode*> found;
  if (!held_.contains(process.pid) && !is_wrapper(process)) return found;
  for (const ProcessNode& child : process.children) {
    if (may_save(child)) found.push_back(&child);
  }
  return found;
}

void StopSignals::visit(const ProcessNode& process) {
  // A shell's fork still has the shell's handlers, and what they have noted is lost at the exec.
  if (!process.is_fork && signalled_forks_.erase(process.pid) > 0) {
    sent_.erase(process.pid);
    saving_.erase(process.pid);
  }
  if (sent_.contains(process.pid)) return signal_awaited_children(process);
  const std::vector<const ProcessNode*> scripts = saving_children(process);
  if (scripts.empty()) {
    if (held_.contains(process.pid) && Clock::now() < held_.at(process.pid)) return;
    // A trap waits for the shell's command, which must therefore get a signal too. The shell is
    // suspended until the next look, or it could start a command that this look has not seen.
    if (process.is_shell() && older_.contains(process.pid) && !held_.contains(process.pid) &&
        (has_trap(process, SIGTERM) || (is_ctrl_c_ && has_trap(process, SIGINT)))) {
      ::kill(process.pid, SIGSTOP);
      held_[process.pid] = Clock::now();
      return;
    }
    const bool passes_signal_on = process.is_shell() || process.program() == "make";
    return passes_signal_on ? signal_wrapper(process) : send(process, signal_for(process));
  }
  // A wrapper that only waits is suspended, or it would start its next command when the script
  // ends. Any other may be relaying the script's output, and gets time to end by itself.
  const bool only_waits = process.is_shell() || process.waits_for_child || process.is_stopped;
  if (only_waits && !process.is_stopped) ::kill(process.pid, SIGSTOP);
  held_[process.pid] = Clock::now() + (only_waits ? Clock::duration::zero() : kForwardingTime);
  for (const ProcessNode* script : scripts) visit(*script);
}

// A shell acts on a signal only once its command has ended, and on SIGINT only if the command has
// died of that too. So one whose script has saved gets SIGINT only if it has a trap for that.
void StopSignals::signal_wrapper(const ProcessNode& wrapper) {
  const bool traps_ctrl_c =
      is_ctrl_c_ && wrapper.is_shell() && has_trap(wrapper, SIGINT) && !has_trap(wrapper, SIGTERM);
  const int without_trap = held_.contains(wrapper.pid) ? SIGTERM : signal_for(wrapper);
  const int signal = traps_ctrl_c ? SIGINT : without_trap;
  send(wrapper, signal);
  const bool runs_trap =
      traps_ctrl_c || (wrapper.is_shell() && wrapper.catches(SIGTERM) && !wrapper.ignores(SIGINT));
  for (const ProcessNode& child : wrapper.children) {
    // A shell makes its background commands ignore SIGINT. They are the helpers of its trap.
    if (runs_trap && child.ignores(SIGINT)) continue;
    if (signal == SIGINT && !child.ignores(SIGINT)) {
      send(child, SIGINT);
    } else {
      visit(child);
    }
  }
}

// A script that only waits for its children, as after torch.multiprocessing.spawn, has left the
// saving to them. Those that do not catch SIGTERM may be writing for it, so they get more time.
void StopSignals::signal_awaited_children(const ProcessNode& script) {
  const Clock::duration age = Clock::now() - began_at_;
  for (const ProcessNode& child : script.children) {
    const bool is_due = age >= grace_ / 2 || (age >= kForwardingTime && child.catches(SIGTERM));
    // A script may wait for its children on a lock or a pipe, as a process pool does.
    const bool is_last_chance = age >= grace_ / 4 * 3 && child.catches(SIGTERM);
    const bool is_awaited =
        ((script.waits_for_child && is_due) || is_last_chance) && older_.contains(child.pid);
    // A shell that has had its signal may still have a child that is a wrapper.
    if (is_awaited || sent_.contains(child.pid) || held_.contains(child.pid)) visit(child);
  }
}

void StopSignals::send(const ProcessNode& process, int signal) {
  if (!sent_.emplace(process.pid, signal).second) return;
  if (process.catches(signal)) saving_.insert(process.pid);
  if (process.is_shell() && process.is_fork) signalled_forks_.insert(process.pid);
  ::kill(process.pid, signal);
  ::kill(process.pid, SIGCONT);
}

void signal_scripts(const std::map<int, pid_t>& workers, int signal) {
  for (const ProcessNode& child : describe_descendants()) {
    if (is_worker(workers, child) && !signal_catchers(child, signal)) ::kill(child.pid, signal);
  }
}

}  // namespace platoon::agent
