#include "launcher/hangs/position.hpp"

#include <algorithm>
#include <optional>

#include <fmt/core.h>

#include "base/text.hpp"

namespace platoon::launcher {
namespace {

using Kind = Position::Kind;
using link::Frame;
using link::Frames;

bool holds(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }
// Less its class or namespace.
std::string bare_function(const Frame& frame) {
  return frame.function.substr(frame.function.find_last_of(".:") + 1);
}

struct Wait {
  Kind kind = Kind::in_collective;
  std::string operation;
};

// The Python modules whose public functions wait for other ranks.
constexpr std::string_view kCollectiveModules[] = {
    "/torch/distributed/distributed_c10d.py", "/platoon/collectives.py",
    "/horovod/torch/mpi_ops.py", "/jax/experimental/multihost_utils.py",
    "/jax/_src/distributed.py"};

std::optional<Wait> python_wait(const Frame& frame) {
  const std::string name = bare_function(frame);
  // JAX computes in the background, as a GPU does.
  if (holds(frame.file, "/jax/_src/") && (name == "_value" || name == "block_until_ready")) {
    return Wait{Kind::on_gpu, "block_until_ready"};
  }
  const auto is_its_module = [&](std::string_view module) { return frame.file.ends_with(module); };
  if (name.starts_with('_') || name.starts_with('<') || name.starts_with("get_") ||
      name.starts_with("is_") || std::ranges::none_of(kCollectiveModules, is_its_module)) {
    return std::nullopt;
  }
  return Wait{.operation = name};
}

std::optional<Wait> native_wait(const Frame& frame, bool is_running) {
  const std::string& name = frame.function;
  const std::string library = base_name(frame.file);
  if (name.starts_with("MPI_") || name.starts_with("PMPI_")) {
    if (name.ends_with("_Wtime")) return std::nullopt;
    return Wait{.operation = name.substr(name.find('M'))};
  }
  if (name.starts_with("platoon::") && library.starts_with("libplatoon.")) {
    return Wait{.operation = bare_function(frame)};
  }
  if (library.starts_with("libnccl.") || library.starts_with("librccl.")) {
    return Wait{.operation = name.empty() ? "NCCL" : name};
  }
  if (link::is_in_gpu_driver(frame))
    return Wait{Kind::on_gpu, name.empty() ? "the GPU's driver" : name};
  // JAX runs a small computation on the calling thread, with Gloo in it.
  if (name.starts_with("gloo::") && std::ranges::count(name, ':') == 2) {
    return Wait{.operation = bare_function(frame)};
  }
  if (is_running) return std::nullopt;
  if (name.starts_with("c10d::Reducer::")) return Wait{.operation = "DDP's all_reduce"};
  if (name.starts_with("c10d::") && name.ends_with("::wait")) return Wait{.operation = "Work.wait"};
  if (name.starts_with("c10d::")) return Wait{.operation = bare_function(frame)};
  return std::nullopt;
}

// A thread's native frames are read a moment after its Python frames. The standard library calls no
// collective, so below it they are those of a later call.
bool is_in_standard_library(const Frames& frames) {
  const auto python = std::ranges::find(frames, false, &Frame::is_native);
  return python != frames.end() && holds(python->file, "/python3") &&
         !holds(python->file, "-packages/") && !python->is_own;
}

// The outermost frame that marks a wait names it, since that is the call that the user has made. A
// library may call the user's code back, so the search ends there.
std::pair<std::optional<Wait>, std::size_t> find_wait(const Frames& frames, bool is_running) {
  std::optional<Wait> found;
  std::size_t index = 0;
  const bool has_moved_on = is_in_standard_library(frames);
  for (std::size_t at = 0; at < frames.size(); ++at) {
    const Frame& frame = frames[at];
    if (frame.is_own && !frame.is_native) break;
    if (frame.is_native && has_moved_on) continue;
    std::optional<Wait> wait =
        frame.is_native ? native_wait(frame, is_running) : python_wait(frame);
    if (!wait) continue;
    found = std::move(wait);
    index = at;
  }
  // MPI's entry point leaves no frame if it ends in a jump.
  for (std::size_t at = frames.size(); !found && !has_moved_on && at-- > 0;) {
    if (frames[at].is_native && base_name(frames[at].file).starts_with("libmpi"))
      return {Wait{.operation = "MPI"}, at};
  }
  return {found, index};
}

// A script that is all in installed packages has no own frames, and the standard library's say
// little.
Frames telling_frames(const Frames& frames) {
  Frames own;
  const bool is_python = std::ranges::count(frames, false, &Frame::is_native) > 0;
  std::ranges::copy_if(frames, std::back_inserter(own), [is_python](const Frame& frame) {
    return frame.is_own && frame.is_native != is_python;
  });
  if (!own.empty() || frames.empty()) return own;
  auto best = std::ranges::find_if(frames, [](const Frame& frame) {
    return !frame.is_native && holds(frame.file, "-packages/") &&
           !holds(frame.file, "/torch/distributed/");
  });
  if (best == frames.end()) best = std::ranges::find(frames, false, &Frame::is_native);
  return best == frames.end() ? Frames{} : Frames{*best};
}

std::uint64_t hash_frames(const Frames& frames, std::uint64_t hash) {
  for (const Frame& frame : frames) {
    if (!frame.is_native || frame.is_own)
      hash = fnv_hash(frame.function + std::to_string(frame.line), hash);
  }
  return hash;
}

// Searches the threads of a worker.
class PositionFinder {
 public:
  explicit PositionFinder(const link::WorkerStacks& worker) : worker_(worker) {
    for (std::size_t process = 0; process < worker.size(); ++process) {
      for (std::size_t thread = 0; thread < worker[process].threads.size(); ++thread) {
        threads_.push_back({process, thread});
      }
    }
  }

  Position find() {
    if (!find_waiting_thread()) find_script();
    if (worker_.empty()) return position_;
    for (const link::ProcessStacks& process : worker_) take_activity(process);
    const link::ProcessStacks& process = worker_[position_.focus.process];
    position_.activity.wakeups = process.activity.wakeups;
    position_.activity.sleep = process.activity.sleep;
    position_.condition = condition_of(process);
    if (position_.focus.thread > 0 && position_.condition.empty() && !position_.waits()) {
      const Frames frames = telling_frames(thread_at(position_.focus).frames);
      if (!frames.empty())
        position_.condition = "with another thread in " + describe_frame(frames.front());
    }
    // A rank that is stopped takes part in nothing, wherever it stands.
    if (process.state == 'T' || process.state == 't') position_.kind = Kind::away;
    if (position_.kind == Kind::unknown) position_.condition = process.problem;
    return position_;
  }

 private:
  using Index = Position::ThreadIndex;

  const link::ThreadStack& thread_at(Index index) const {
    return worker_[index.process].threads[index.thread];
  }

  bool find_waiting_thread() {
    for (const Index index : threads_) {
      const link::ThreadStack& thread = thread_at(index);
      const Frames& main = thread_at({index.process, 0}).frames;
      const bool is_autograd =
          link::is_in_backward(main) && thread.name.starts_with(link::kAutogradThread);
      if (index.thread != 0 && !is_autograd && !link::awaits_helper(main)) continue;
      const auto [wait, frame] = find_wait(thread.frames, thread.is_running);
      // A thread that pins memory is in the GPU's driver too.
      if (!wait || (index.thread != 0 && !is_autograd && !link::has_own_frame(thread.frames)))
        continue;
      position_ = {wait->kind, wait->operation,
                   telling_frames(without_wait_internals(thread.frames))};
      if (is_autograd) position_.frames = telling_frames(main);
      position_.script = {index.process, 0};
      position_.focus = index;
      return true;
    }
    return false;
  }

  // Wrappers come before the script, and helpers after it.
  void find_script() {
    const auto runs_users_code = [this](Index index) {
      return link::has_own_frame(thread_at(index).frames);
    };
    auto script = std::ranges::find_if(
        threads_, [&](Index index) { return index.thread == 0 && runs_users_code(index); });
    if (script == threads_.end()) {
      script = std::ranges::find_if(threads_, [this](Index index) {
        return index.thread == 0 && !telling_frames(thread_at(index).frames).empty();
      });
    }
    if (script == threads_.end()) {
      const auto unread =
          std::ranges::find_if(worker_, [](const auto& one) { return !one.problem.empty(); });
      if (unread != worker_.end()) position_.focus.process = unread - worker_.begin();
      if (unread == worker_.end() && !threads_.empty()) position_.kind = Kind::away;
      position_.script = position_.focus;
      return;
    }
    position_.kind = Kind::away;
    position_.script = position_.focus = *script;
    while (link::awaits_helper(thread_at(position_.focus).frames)) {
      const auto helper = next_helper(runs_users_code);
      if (!helper) break;
      position_.focus = *helper;
    }
    // Nothing tells whether it is that thread which the script waits for.
    position_.frames = telling_frames(thread_at({position_.focus.process, 0}).frames);
  }

  // A child process is likelier to be awaited than a thread, which may be any background work. A
  // child that is stopped holds the script up even where it is idle.
  std::optional<Index> next_helper(const auto& runs_users_code) const {
    const Index focus = position_.focus;
    for (const Index index : threads_) {
      if (index.process <= focus.process || index.thread != 0) continue;
      if (runs_users_code(index) || worker_[index.process].state == 'T') return index;
    }
    for (const Index index : threads_) {
      if (index.process == focus.process && index.thread > focus.thread && runs_users_code(index))
        return index;
    }
    return std::nullopt;
  }

  void take_activity(const link::ProcessStacks& process) {
    position_.activity.io_bytes += process.activity.io_bytes;
    position_.signature = fnv_hash(std::to_string(process.pid), position_.signature);
    if (process.threads.empty()) return;
    if (link::has_own_frame(process.threads.front().frames))
      position_.activity.main_io_bytes += process.activity.main_io_bytes;
    for (const link::ThreadStack& thread : process.threads) {
      const bool is_focus = &process == &worker_[position_.focus.process] &&
                            &thread == &process.threads[position_.focus.thread];
      if (is_focus || &thread == &process.threads.front())
        position_.signature =
            hash_frames(without_wait_internals(thread.frames), position_.signature);
      position_.computes |= thread.is_running && !thread.holds_gil;
      position_.runs_python |= is_focus && thread.is_running && thread.holds_gil;
    }
  }

  const link::WorkerStacks& worker_;
  std::vector<Index> threads_;
  Position position_;
};

std::string short_file(const Frame& frame) {
  constexpr std::string_view kPackages = "-packages/";
  const std::size_t packages = frame.is_native ? std::string::npos : frame.file.rfind(kPackages);
  const std::string file = packages == std::string::npos
                               ? base_name(frame.file)
                               : frame.file.substr(packages + kPackages.size());
  return frame.line == 0 ? file : fmt::format("{}:{}", file, frame.line);
}

}  // namespace

std::string Position::place() const {
  if (!waits()) return frames.empty() ? "" : describe_frame(frames.front());
  if (frames.empty()) return operation;
  const Frame& caller = frames.front();
  return fmt::format("{} ({})", operation,
                     caller.line == 0 ? "called by " + caller.function : short_file(caller));
}

Position position_of(const link::WorkerStacks& worker) { return PositionFinder(worker).find(); }

Frames without_wait_internals(Frames frames) {
  const auto [wait, index] = find_wait(frames, /*is_running=*/false);
  if (!wait) return frames;
  frames.erase(frames.begin(), frames.begin() + static_cast<std::ptrdiff_t>(index));
  // A library that is linked into the user's program is still not the user's code.
  frames.front().is_own = false;
  return frames;
}

std::string condition_of(const link::ProcessStacks& process) {
  if (process.state == 'T') return "stopped by a signal";
  if (process.state == 't') return "stopped by a debugger";
  if (process.state != 'D') return "";
  return "blocked in the kernel" + (process.waits_in.empty() ? "" : " in " + process.waits_in);
}

std::string describe_frame(const Frame& frame) {
  return fmt::format("{} ({})", frame.function.empty() ? "?" : frame.function, short_file(frame));
}

Frames frames_in_traceback(std::string_view output) {
  Frames frames;
  const std::size_t start = output.rfind("Traceback (most recent call last):");
  if (start == output.npos) return frames;
  constexpr std::string_view kFile = "  File \"";
  constexpr std::string_view kLine = "\", line ";
  constexpr std::string_view kFunction = ", in ";
  for (const std::string& line : split(output.substr(start), '\n')) {
    const std::size_t file = line.find(kFile);
    const std::size_t number = line.find(kLine, file);
    const std::size_t function = line.find(kFunction, number);
    if (function == std::string::npos) continue;
    const auto between = [&line](std::size_t from, std::size_t to) {
      return line.substr(from, to - from);
    };
    Frame frame{std::string(trim(line.substr(function + kFunction.size()))),
                between(file + kFile.size(), number),
                parse_number<int>(between(number + kLine.size(), function)).value_or(0)};
    frame.is_own = link::is_users_python(frame.file);
    frames.insert(frames.begin(), std::move(frame));
  }
  return frames;
}

}  // namespace platoon::launcher
