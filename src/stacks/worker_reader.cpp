#include "stacks/worker_reader.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/fd.hpp"
#include "base/text.hpp"
#include "stacks/native_stacks.hpp"
#include "stacks/python_stacks.hpp"

namespace platoon::stacks {
namespace {

using Depth = link::ReadStacks::Depth;

constexpr std::size_t kMaxThreads = 256;
constexpr std::size_t kMapsBytes = std::size_t{64} << 20;
constexpr std::size_t kProcFileBytes = 8192;

struct Task {
  std::string name;
  char state = '?';
};

std::string folder_of(int pid, int tid = 0) {
  return "/proc/" + std::to_string(pid) + (tid == 0 ? "" : "/task/" + std::to_string(tid));
}

std::map<int, Task> tasks_of(int pid) {
  std::map<int, Task> tasks;
  std::error_code gone;
  for (const auto& entry : std::filesystem::directory_iterator(folder_of(pid) + "/task", gone)) {
    // "TID (NAME) STATE ...", where NAME may hold anything.
    const std::string stat = read_file_or_empty(entry.path() / "stat", 64);
    const std::size_t open = stat.find('(');
    const std::size_t close = stat.rfind(") ");
    if (close == std::string::npos) continue;
    tasks[std::stoi(stat)] = {stat.substr(open + 1, close - open - 1), stat[close + 2]};
  }
  return tasks;
}

// Of the numbers with those names, in a file of lines such as "rchar: 17".
std::uint64_t sum_of(const std::string& path, const std::set<std::string>& names) {
  std::uint64_t sum = 0;
  for (const std::string& line : split(read_file_or_empty(path, kProcFileBytes), '\n')) {
    const std::vector<std::string> parts = split(line, ':');
    if (names.contains(parts.front()))
      sum += parse_number<std::uint64_t>(trim(parts.back())).value_or(0);
  }
  return sum;
}

link::Activity activity_of(int pid) {
  const std::set<std::string> io{"rchar", "wchar", "read_bytes", "write_bytes"};
  return {.io_bytes = sum_of(folder_of(pid) + "/io", io),
          .main_io_bytes = sum_of(folder_of(pid, pid) + "/io", io),
          .wakeups = sum_of(folder_of(pid) + "/status", {"voluntary_ctxt_switches"})};
}

// What a process has loaded.
struct Libraries {
  bool has_python = false;
  bool may_spin = false;  // in a wait for other ranks
};

Libraries libraries_of(int pid) {
  Libraries found;
  for (const std::string& line :
       split(read_file_or_empty(folder_of(pid) + "/maps", kMapsBytes), '\n')) {
    if (line.find(" r-xp ") == std::string::npos) continue;
    found.has_python |= is_interpreter(line);
    for (const char* library : {"/libcuda.", "/libamdhip64.", "/libmpi", "/libplatoon."})
      found.may_spin |= line.find(library) != std::string::npos;
  }
  return found;
}

// The main thread comes first. A thread is paused only if its native frames may show a wait, or
// the user has asked for them; of other threads that run, it is enough to know that they do.
link::reader_protocol::Capture capture_for(int pid, const std::map<int, Task>& tasks,
                                           const Libraries& libraries, Depth depth,
                                           bool is_in_backward) {
  const bool wants_all =
      depth == Depth::all_native || (depth == Depth::all && !libraries.has_python);
  link::reader_protocol::Capture request{pid, {pid}};
  for (const auto& [tid, task] : tasks) {
    if (request.tids.size() == kMaxThreads) break;
    const bool may_wait =
        tid == pid || (is_in_backward && task.name.starts_with(link::kAutogradThread));
    if (tid != pid && (wants_all || may_wait || task.state == 'R')) request.tids.push_back(tid);
    if (wants_all || (may_wait && (libraries.may_spin || !libraries.has_python)))
      request.pausable.push_back(tid);
  }
  return request;
}

void read_threads(link::ProcessStacks& process, const std::string& py_spy, Depth depth) {
  const int pid = process.pid;
  if (!may_read(pid)) throw std::runtime_error(explain_refusal());
  process.activity = activity_of(pid);
  const Libraries libraries = libraries_of(pid);
  std::vector<PythonThread> threads;
  try {
    if (libraries.has_python) threads = read_python_threads(py_spy, pid);
  } catch (const std::runtime_error& error) {
    process.problem = error.what();
  }
  if (threads.empty()) threads.emplace_back();
  threads.front().tid = pid;
  if (depth == Depth::scripts) {
    std::erase_if(threads, [pid](const PythonThread& thread) {
      return thread.tid != pid && !link::has_own_frame(thread.stack.frames);
    });
  }

  std::map<int, Task> tasks = tasks_of(pid);
  const std::vector<CapturedThread> captured = capture(capture_for(
      pid, tasks, libraries, depth, link::is_in_backward(threads.front().stack.frames)));
  const std::vector<link::Frames> native = unwind(pid, captured);
  for (std::size_t index = 0; index < captured.size(); ++index) {
    const CapturedThread& found = captured[index];
    auto thread = std::ranges::find(threads, found.tid, &PythonThread::tid);
    if (thread == threads.end())
      thread = threads.insert(thread, {found.tid, {tasks[found.tid].name}});
    link::Frames& frames = thread->stack.frames;
    frames.insert(frames.begin(), native[index].begin(), native[index].end());
    thread->stack.is_running = found.sleep == link::Sleep::none;
    if (tasks[found.tid].name.starts_with(link::kAutogradThread))
      thread->stack.name = tasks[found.tid].name;
    if (found.tid == pid) process.activity.sleep = found.sleep;
  }
  for (PythonThread& thread : threads) process.threads.push_back(std::move(thread.stack));
}

// A script that is busy in its own code is not waiting for its children, whatever they do.
bool needs_children(const link::ProcessStacks& process) {
  if (process.threads.empty() || process.waits_in == "do_wait") return true;
  const link::Frames& frames = process.threads.front().frames;
  return !link::has_own_frame(frames) || link::awaits_helper(frames);
}

}  // namespace

void read_worker(const link::reader_protocol::Assignment& assignment, int rank,
                 const std::function<void(const link::ProcessStacks&)>& take) {
  const Depth depth = assignment.request.depth;
  std::set<int> left_out;  // the processes whose children are not read
  for (const link::ProcessState& state : assignment.processes) {
    if (state.rank != rank || state.state == 'Z') continue;
    if (left_out.contains(state.parent)) {
      left_out.insert(state.pid);
      continue;
    }
    link::ProcessStacks process{
        state.pid, state.name, state.state, state.waits_in,
        "reading it took too long; it may be stuck on a disk or in a driver"};
    take(process);
    process.problem.clear();
    try {
      read_threads(process, assignment.python_reader, depth);
    } catch (const std::exception& error) {
      process.problem = error.what();
    }
    if (depth == Depth::scripts && !needs_children(process)) left_out.insert(state.pid);
    take(process);
  }
}

}  // namespace platoon::stacks
