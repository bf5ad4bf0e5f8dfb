#include "stacks/python_stacks.hpp"

#include <sys/wait.h>

#include <algorithm>

#include <nlohmann/json.hpp>

#include "base/fd.hpp"
#include "base/process.hpp"
#include "base/text.hpp"

namespace platoon::stacks {
namespace {

using nlohmann::json;

// A process that is not paused can change a stack while it is being read.
constexpr int kTries = 4;
constexpr std::size_t kMaxDumpBytes = std::size_t{64} << 20;
constexpr std::size_t kMaxPythonFrames = 200;
constexpr std::size_t kLongestName = 300;

link::Frames frames_of(const json& thread) {
  link::Frames frames;
  for (const json& frame : thread.at("frames")) {
    const std::string file = frame.at("filename").get<std::string>().substr(0, kLongestName);
    if (file == link::kForkServerFile) break;
    frames.push_back({.function = frame.at("name").get<std::string>().substr(0, kLongestName),
                      .file = file,
                      .line = frame.at("line"),
                      .is_own = link::is_users_python(file)});
    // A forked child still has its parent's frames beyond this one.
    const bool starts_child = file.ends_with("/multiprocessing/process.py") &&
                              frames.back().function.ends_with("_bootstrap");
    if (starts_child || frames.size() == kMaxPythonFrames) break;
  }
  return frames;
}

std::vector<PythonThread> threads_of(const json& dump, int pid) {
  std::vector<PythonThread> threads;
  for (const json& thread : dump) {
    const json& tid = thread.at("os_thread_id");
    const json& name = thread.at("thread_name");
    threads.push_back({tid.is_null() ? 0 : tid.get<int>(),
                       {.name = name.is_null() ? "" : name,
                        .frames = frames_of(thread),
                        .holds_gil = thread.at("owns_gil")}});
  }
  // Python lists the oldest thread last.
  std::ranges::reverse(threads);
  std::stable_partition(threads.begin(), threads.end(),
                        [pid](const auto& thread) { return thread.tid == pid; });
  return threads;
}

}  // namespace

bool is_interpreter(std::string_view path) {
  const std::string name = base_name(path);
  return name.starts_with("libpython") ||
         (name.starts_with("python") && name.find(".so") == name.npos) || name == "platform-python";
}

std::vector<PythonThread> read_python_threads(const std::string& py_spy, int pid) {
  if (py_spy.empty()) {
    throw std::runtime_error(
        "this Platoon was built without py-spy; run `pip install py-spy` and build it again");
  }
  for (int tries = 1;; ++tries) {
    const Fd output = make_shared_memory(0);
    const Fd error = make_shared_memory(0);
    const pid_t child = spawn(
        {.path = py_spy,
         .arguments = {"py-spy", "dump", "--nonblocking", "--json", "--pid", std::to_string(pid)},
         .output = output.get(),
         .error = error.get(),
         .dies_with_parent = true});
    TEMP_FAILURE_RETRY(::waitpid(child, nullptr, 0));
    const json dump = json::parse(read_all(output, kMaxDumpBytes), nullptr, false);
    if (dump.is_array()) return threads_of(dump, pid);
    if (tries < kTries) continue;
    const std::string said = split(read_all(error, kLongestName), '\n').front();
    throw std::runtime_error("py-spy cannot read it (" + said +
                             "); try again, or build Platoon with a py-spy that knows this Python");
  }
}

}  // namespace platoon::stacks
