#include "launcher/job/report/hints.hpp"

#include <csignal>
#include <optional>

#include <fmt/core.h>

#include "base/text.hpp"
#include "launcher/job/report/printed_error.hpp"

namespace platoon::launcher {
namespace {

constexpr std::size_t kLongestName = 200;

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

std::optional<std::string_view> missing_library(std::string_view text) {
  const std::size_t end = text.rfind(": cannot open shared object file");
  if (end == text.npos) return std::nullopt;
  text = text.substr(0, end);
  return text.substr(text.find_last_of(" \n") + 1, kLongestName);
}

std::string size_of(std::uint64_t bytes) {
  const double mib = static_cast<double>(bytes) / (1 << 20);
  return mib < 1000 ? fmt::format("{:.3g} MiB", mib) : fmt::format("{:.1f} GiB", mib / 1024);
}

std::vector<int> ranks_that_succeeded(const Roster& roster) {
  std::vector<int> ranks;
  for (int rank = 0; rank < roster.world_size(); ++rank) {
    const Roster::Process& worker = roster.worker(rank);
    if (worker.status && worker.status->succeeded() && worker.ended_in.signal_sent == 0) {
      ranks.push_back(rank);
    }
  }
  return ranks;
}

std::optional<std::string> early_exit_hint(const Roster& roster, std::string_view output) {
  const std::optional<PrintedError> error = find_error(output);
  const std::vector<int> left = ranks_that_succeeded(roster);
  if (!error || !error->lost_peer || left.empty()) return std::nullopt;
  const std::string traceback = to_lower(output.substr(error->position));
  const auto mentions = [&](std::string_view word) { return traceback.find(word) != output.npos; };
  if (left.front() == 0 && (mentions("new_group") || mentions("store.") || mentions("tcpstore"))) {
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
  const link::ExitContext& seen = process.ended_in;
  const std::string& host = roster.names[process.host];
  const ExitStatus status = process.status.value_or(ExitStatus{});
  // A wrapper script passes its child's signal on as an exit code.
  const auto died_of = [&](int signal) {
    return status.signal == signal || (status.signal == 0 && status.code == 128 + signal);
  };
  const std::string quoted = join(lines_to_quote(output), "\n");
  const std::string lower = to_lower(quoted);
  const auto says = [&](std::string_view phrase) { return lower.find(phrase) != lower.npos; };

  std::vector<std::string> hints;
  const bool was_killed = died_of(SIGKILL) && seen.signal_sent != SIGKILL;
  if (seen.out_of_memory) {
    hints.push_back(fmt::format(
        "out of memory: the kernel of {} has just killed a process for that; use less, or run "
        "fewer workers there",
        host));
  } else if (was_killed) {
    hints.push_back(fmt::format(
        "a limit on memory is the likely cause, though the kernel of {} counted no such kill; "
        "check the scheduler's or container's limit, and who else may have sent the signal",
        host));
  } else if (says("cuda out of memory") || says("cuda error: out of memory") ||
             says("hip out of memory") || says("resource_exhausted")) {
    hints.push_back(fmt::format(
        "{} of {} is out of memory; use a smaller batch, or --free to avoid GPUs that are in use",
        process.device, host));
  } else if (says("memoryerror") || says("std::bad_alloc") || says("cannot allocate memory")) {
    hints.push_back(fmt::format("it could not get memory on {}; use less", host));
  }

  const bool shm_is_full = seen.shm_size > 0 && seen.shm_used >= seen.shm_size / 10 * 9;
  const bool suggests_shm = died_of(SIGBUS) || says("bus error") ||
                            (says("/dev/shm") && !says("no such file")) ||
                            says("shared memory (shm)");
  if (seen.shm_size > 0 && (suggests_shm || (shm_is_full && says("no space left")))) {
    hints.push_back(
        fmt::format("/dev/shm on {} is {:.0f}% full ({} of {}){}", host,
                    100.0 * static_cast<double>(seen.shm_used) / static_cast<double>(seen.shm_size),
                    size_of(seen.shm_used), size_of(seen.shm_size),
                    shm_is_full ? "; free or enlarge it (Docker: --shm-size)"
                                : " now; it may have been full before the process ended"));
  } else if (says("no space left on device") || says("disk quota exceeded")) {
    hints.push_back(fmt::format("a disk of {} is full; see `df` there", host));
  }

  // Nothing that it printed can explain SIGKILL.
  if (was_killed) return hints;
  if (const auto module = between(quoted, "No module named '", "'")) {
    hints.push_back(
        fmt::format("the workers' Python on {} lacks the module {}; {}, or start Platoon from "
                    "the environment that has it",
                    host, *module,
                    module == "platoon" ? "run `pip install .` in Platoon's source folder"
                                        : "install it there"));
  }
  if ((says("bdb.bdbquit") || says("eoferror: eof when reading a line")) && process.rank()) {
    hints.push_back(
        fmt::format("its input had ended; a worker has none unless given yours, as by --stdin {}",
                    *process.rank()));
  }
  if (const auto library = missing_library(quoted)) {
    hints.push_back(fmt::format(
        "{} lacks the library {}; install it there, or name its folder with -e LD_LIBRARY_PATH=...",
        host, *library));
  }
  if (auto hint = early_exit_hint(roster, output)) hints.push_back(std::move(*hint));
  return hints;
}

}  // namespace platoon::launcher
