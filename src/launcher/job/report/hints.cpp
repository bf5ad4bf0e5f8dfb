#include "launcher/job/report/hints.hpp"

#include <algorithm>
#include <csignal>
#include <optional>

#include <fmt/core.h>

#include "base/text.hpp"
#include "launcher/job/report/printed_error.hpp"

namespace platoon::launcher {
namespace {

constexpr std::size_t kLongestName = 200;
// A process that fills /dev/shm often frees it as it dies. Less room than this is easily filled.
constexpr std::uint64_t kLittleShmBytes = std::uint64_t{1} << 30;

using Hint = std::optional<std::string>;

// What is known of how a process failed.
struct Clues {
  const Roster& roster;
  const Roster::Process& process;
  std::optional<PrintedError> error;
  std::string_view traceback;  // the error, with its frames
  std::string message;         // empty if nothing that it printed can explain its end
  std::string lower = to_lower(message);

  const std::string& host() const { return roster.names[process.host]; }
  // The phrases are in lower case.
  bool says(std::initializer_list<std::string_view> any_of) const {
    return std::ranges::any_of(any_of,
                               [this](auto phrase) { return lower.find(phrase) != lower.npos; });
  }
  bool traceback_names(std::initializer_list<std::string_view> any_of) const {
    return std::ranges::any_of(
        any_of, [this](auto name) { return traceback.find(name) != traceback.npos; });
  }
};

// What stands between `before` and `after`, at the last place where they do within one line.
std::optional<std::string_view> between(std::string_view text, std::string_view before,
                                        std::string_view after) {
  const std::size_t found = text.rfind(before);
  if (found == text.npos) return std::nullopt;
  text = text.substr(found + before.size(), kLongestName);
  const std::size_t end = text.substr(0, text.find('\n')).find(after);
  if (end == text.npos) return std::nullopt;
  return text.substr(0, end);
}

std::vector<int> ranks_that_succeeded(const Roster& roster) {
  std::vector<int> ranks;
  for (const int rank : roster.ranks()) {
    const Roster::Process& worker = roster.worker(rank);
    if (worker.status && worker.status->succeeded() && worker.ended_in.signal_sent == 0) {
      ranks.push_back(rank);
    }
  }
  return ranks;
}

// The kernel counts kills for the whole host, so a process with an error of its own is not blamed
// on one, unless that error tells of a child that died.
Hint kill_hint(const Clues& clues) {
  const bool is_killed = clues.process.was_killed_from_outside();
  const bool has_own_error =
      clues.error && clues.error->uncaught && !clues.error->lost_peer &&
      !clues.says({"killed", "sigkill", "exited unexpectedly", "terminated abruptly", "eoferror",
                   "status 137", "code -9"});
  if (clues.process.ended_in.out_of_memory && (is_killed || !has_own_error)) {
    return fmt::format(
        "out of memory: the kernel of {} has just killed a process for that; use less, or run "
        "fewer workers there",
        clues.host());
  }
  if (!is_killed) return std::nullopt;
  return fmt::format(
      "a limit on memory is the likely cause, though the kernel of {} counted no such kill; "
      "check the scheduler's or container's limit, and who else may have sent the signal",
      clues.host());
}

Hint gpu_memory_hint(const Clues& clues) {
  const Roster::Process& process = clues.process;
  // PyTorch names the GPU by its ordinal in the process.
  const auto named = between(clues.message, ". GPU ", " has a total")
                         .value_or(between(clues.message, "(GPU ", ";").value_or(""));
  const int ordinal = parse_number<int>(named).value_or(process.device_index);
  if (ordinal != process.device_index) {
    return fmt::format(
        "it ran out of memory on its device {}, but its own GPU is device {}; select the one that "
        "PLATOON_DEVICE_INDEX names, or add --isolate-devices",
        ordinal, process.device_index);
  }
  return fmt::format(
      "{} of {} is out of memory; use a smaller batch, or --free to avoid GPUs that are in use",
      process.device, clues.host());
}

Hint memory_hint(const Clues& clues) {
  if (Hint hint = kill_hint(clues)) return hint;
  // Web services say RESOURCE_EXHAUSTED too, of a quota.
  const bool of_device = clues.says({"cuda out of memory", "cuda error: out of memory",
                                     "hip out of memory", "outofmemoryerror"}) ||
                         (clues.says({"resource_exhausted", "resourceexhaustederror"}) &&
                          clues.says({"memory", "allocat"}));
  if (of_device && !clues.process.device.starts_with("cpu")) return gpu_memory_hint(clues);
  const bool of_host = clues.says({"memoryerror", "std::bad_alloc", "cannot allocate memory"}) &&
                       !clues.says({"static tls"});
  if (!of_device && !of_host) return std::nullopt;
  return fmt::format("it could not get memory on {}; use less", clues.host());
}

Hint shm_hint(const Clues& clues) {
  const link::ExitContext& seen = clues.process.ended_in;
  if (seen.shm_size == 0) return std::nullopt;
  const bool is_full = seen.shm_used >= seen.shm_size / 10 * 9;
  const bool is_short = is_full || seen.shm_size - seen.shm_used < kLittleShmBytes;
  const bool names_shm = clues.says({"/dev/shm", "</torch_", "shared memory"});
  // Python ends such a message with the file's name, if it knows it.
  const bool found_no_room =
      clues.says({"no space left"}) && (names_shm || (is_full && !clues.says({"on device: '"})));
  // A bus error also comes of a mapped file that was truncated, on any disk.
  const bool may_lack_room =
      clues.process.died_of(SIGBUS) || clues.says({"bus error", "creating shared memory"});
  if (!found_no_room && !(may_lack_room && is_short)) return std::nullopt;
  return fmt::format(
      "/dev/shm on {} is {:.0f}% full ({} of {}){}; free or enlarge it (Docker: --shm-size)",
      clues.host(), 100.0 * static_cast<double>(seen.shm_used) / static_cast<double>(seen.shm_size),
      describe_size(static_cast<std::int64_t>(seen.shm_used)),
      describe_size(static_cast<std::int64_t>(seen.shm_size)),
      is_full ? "" : " now, and may have been full before the process ended");
}

Hint room_hint(const Clues& clues) {
  if (Hint hint = shm_hint(clues)) return hint;
  if (clues.says({"disk quota exceeded"})) {
    return fmt::format("a disk quota on {} is used up; see `quota` there", clues.host());
  }
  // The kernel has the same error for too many watched files.
  if (!clues.says({"no space left on device"}) || clues.says({"inotify"})) return std::nullopt;
  return fmt::format("a disk of {} is full; see `df` and `df -i` there", clues.host());
}

Hint gpu_fault_hint(const Clues& clues) {
  const std::string gpu = fmt::format("{} of {}", clues.process.device, clues.host());
  if (clues.says({"uncorrectable ecc error", "cudaerroreccuncorrectable",
                  "cuda_error_ecc_uncorrectable"})) {
    return fmt::format(
        "the memory of {} has an error that ECC cannot correct, which is no fault of your program; "
        "see `nvidia-smi -q -d ECC,ROW_REMAPPER` there, and use other GPUs until it has been reset",
        gpu);
  }
  if (clues.says({"uncorrectable nvlink error", "cudaerrornvlinkuncorrectable",
                  "cuda_error_nvlink_uncorrectable", "peer gpu memory over nvlink"})) {
    return fmt::format(
        "an NVLink of {} may have failed; see `nvidia-smi nvlink --errorcounters` there, and try "
        "other GPUs or -e NCCL_P2P_DISABLE=1",
        gpu);
  }
  if (clues.says(
          {"unspecified launch failure", "cudaerrorlaunchfailure", "cuda_error_launch_failed"})) {
    return fmt::format(
        "a kernel failed on {}; if that happens on other GPUs too, find the bug with -e "
        "CUDA_LAUNCH_BLOCKING=1, and otherwise look for an Xid error in `dmesg` there",
        gpu);
  }
  if (clues.says({"illegal memory access", "device-side assert", "cuda error: misaligned address",
                  "cuda_error_illegal_address"})) {
    return "a GPU kernel has failed, usually of a bug such as an index out of range; CUDA reports "
           "that late, so run with -e CUDA_LAUNCH_BLOCKING=1 to get the true line";
  }
  if (clues.says({"no kernel image is available"})) {
    return fmt::format("this build has no code for {}; install one for its compute capability",
                       gpu);
  }
  if (!clues.says({"too many resources requested for launch",
                   "cuda error: invalid configuration argument"}))
    return std::nullopt;
  return fmt::format(
      "a kernel asked for more threads, blocks or registers than {} has; check for "
      "an empty or very large batch",
      gpu);
}

Hint module_hint(const Clues& clues) {
  const auto module = between(clues.message, "No module named '", "'");
  if (!module) return std::nullopt;
  // Python names a module within a package only once it has found the package.
  if (const std::size_t dot = module->rfind('.'); dot != module->npos) {
    return fmt::format(
        "the workers' Python on {} finds {}, but no {} in it; it may be another version, or a "
        "file of yours may have its name",
        clues.host(), module->substr(0, dot), module->substr(dot + 1));
  }
  return fmt::format(
      "the workers' Python on {} lacks the module {}; {}, or start Platoon from the environment "
      "that has it{}",
      clues.host(), *module,
      module == "platoon" ? "run `pip install .` in Platoon's source folder" : "install it there",
      module == "platoon" ? "" : "; if it is your own, check PYTHONPATH");
}

Hint library_hint(const Clues& clues) {
  const std::size_t end = clues.message.rfind(": cannot open shared object file: No such file");
  if (end == std::string::npos) return std::nullopt;
  const std::string_view before = std::string_view(clues.message).substr(0, end);
  const std::string_view library = before.substr(before.find_last_of(" \n'\"") + 1, kLongestName);
  if (library.starts_with("libcuda.so") || library.starts_with("libnvidia-ml.so")) {
    return fmt::format(
        "{} lacks {}, which comes with NVIDIA's driver; install that, or have the container grant "
        "the GPUs",
        clues.host(), library);
  }
  // The loader searches no folder for a name with a slash.
  if (library.find('/') != library.npos)
    return fmt::format("{} lacks the file {}", clues.host(), library);
  return fmt::format(
      "{} lacks the library {}; install it there, or name its folder with -e LD_LIBRARY_PATH=...",
      clues.host(), library);
}

// Only one rank can have input, so moving --stdin is no help to a program in which all ranks read.
Hint input_hint(const Clues& clues) {
  const std::optional<int> rank = clues.process.rank();
  const std::optional<int> reader = clues.roster.input_rank;
  const bool debugs = clues.says({"bdb.bdbquit", "quitting pdb will kill"});
  if (!rank || rank == reader || !(debugs || clues.says({"eof when reading a line"})))
    return std::nullopt;
  const std::string guard = fmt::format(R"(`if os.environ["RANK"] == "{}": {}`)",
                                        reader.value_or(*rank), debugs ? "breakpoint()" : "...");
  if (reader) {
    return fmt::format("only rank {} has your input, so no other rank may {}; write {}", *reader,
                       debugs ? "enter the debugger" : "read any", guard);
  }
  return fmt::format(
      "its input had ended; a worker has none unless given yours, as by --stdin {}{}", *rank,
      clues.roster.world_size() == 1 ? ""
                                     : ", and no other rank may then read any: write " + guard);
}

Hint early_exit_hint(const Clues& clues) {
  const std::vector<int> left = ranks_that_succeeded(clues.roster);
  // A web server is no rank, and an interrupt is no lost connection.
  if (!clues.error || !clues.error->lost_peer || left.empty() ||
      clues.process.was_killed_from_outside() ||
      clues.says({"urlopen", "connectionpool", "requests.exceptions", "keyboardinterrupt"})) {
    return std::nullopt;
  }
  if (left.front() == 0 && clues.traceback_names({"new_group", "store.", "TCPStore"})) {
    return "it needed PyTorch's store, which ended when rank 0 exited with code 0; keep rank 0 "
           "until the others are done with new_group and the store, as with a last barrier()";
  }
  return fmt::format(
      "it lost a peer, and {} had exited with code 0; every rank must take part in every "
      "collective",
      describe_ranks(left));
}

}  // namespace

std::vector<std::string> hints_for(const Roster& roster, const Roster::Process& process,
                                   std::string_view output) {
  const std::optional<PrintedError> error = find_error(output);
  // A program raises SIGABRT itself. Other signals strike whatever it has printed and survived.
  const int signal = process.status ? process.status->signal : 0;
  const bool was_struck = signal != 0 && signal != SIGABRT &&
                          signal != process.ended_in.signal_sent && !(error && error->uncaught);
  const bool is_explained = !was_struck && !process.was_killed_from_outside();
  const Clues clues{roster, process, error, error ? output.substr(error->position) : "",
                    is_explained ? error_message_of(output) : ""};
  std::vector<std::string> hints;
  for (const auto find : {memory_hint, gpu_fault_hint, room_hint, module_hint, input_hint,
                          library_hint, early_exit_hint}) {
    if (Hint hint = find(clues)) hints.push_back(std::move(*hint));
  }
  return hints;
}

}  // namespace platoon::launcher
