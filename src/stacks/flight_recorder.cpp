#include "stacks/flight_recorder.hpp"

#include <fcntl.h>

#include <filesystem>
#include <thread>

#include "base/fd.hpp"
#include "stacks/pickle.hpp"

namespace platoon::stacks {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr std::size_t kMaxPickleBytes = std::size_t{256} << 20;
// After a timeout, PyTorch dumps and then waits for a minute before it aborts.
constexpr auto kOldestDump = 90s;
// PyTorch looks at its pipe once a second.
constexpr auto kDumpTimeout = 2500ms;
constexpr auto kDumpPoll = 50ms;

// What stands before the rank in a dump's path. The default has moved between versions.
std::vector<std::string> dump_stems(const Environment& environment) {
  for (const char* name : {"TORCH_FR_DUMP_TEMP_FILE", "TORCH_NCCL_DEBUG_INFO_TEMP_FILE"}) {
    if (environment.contains(name)) return {environment.at(name)};
  }
  const std::string cache = environment.contains("XDG_CACHE_HOME")
                                ? environment.at("XDG_CACHE_HOME")
                                : expand_home("~/.cache", environment);
  return {cache + "/torch/comm_lib_trace_rank_", "/tmp/nccl_trace_rank_"};
}

bool request_dump(const Environment& environment, int rank) {
  const std::string stem = value_of(environment, "TORCH_NCCL_DEBUG_INFO_PIPE_FILE");
  const std::string path = stem + std::to_string(rank) + ".pipe";
  if (std::error_code missing; stem.empty() || !fs::is_fifo(path, missing)) return false;
  const Fd pipe(::open(path.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
  return pipe && write_all(pipe.get(), "1\n");
}

std::vector<link::CollectiveCount> counts_dumped(const Environment& environment, int rank, int pid,
                                                 fs::file_time_type since) {
  for (const std::string& stem : dump_stems(environment)) {
    const std::string path = stem + std::to_string(rank);
    std::error_code missing;
    if (!fs::is_regular_file(path, missing) || fs::last_write_time(path, missing) < since) continue;
    return counts_in_dump(read_file_or_empty(path, kMaxPickleBytes), pid);
  }
  return {};
}

}  // namespace

std::vector<link::CollectiveCount> counts_in_dump(std::string_view dump, int pid) {
  std::map<std::string, std::uint64_t> latest;  // by the group's name
  try {
    const nlohmann::json recorder = unpickle(dump);
    for (const auto& entry : recorder.at("entries")) {
      std::uint64_t& count = latest[entry.at("process_group").at(0)];
      count = std::max(count, entry.at("collective_seq_id").get<std::uint64_t>());
    }
  } catch (const std::exception&) {
    return {};
  }
  std::vector<link::CollectiveCount> counts;
  counts.reserve(latest.size());
  for (const auto& [group, count] : latest) counts.push_back({"torch " + group, "", pid, count});
  return counts;
}

std::vector<link::CollectiveCount> read_flight_recorders(const std::map<int, int>& workers,
                                                         const Environment& environment) {
  // A file's time is taken from a coarser clock.
  const fs::file_time_type now = fs::file_time_type::clock::now() - kDumpPoll;
  std::map<int, bool> is_requested;
  for (const auto& [rank, pid] : workers) is_requested[rank] = request_dump(environment, rank);
  std::vector<link::CollectiveCount> counts;
  for (const auto& [rank, pid] : workers) {
    auto found =
        counts_dumped(environment, rank, pid, is_requested[rank] ? now : now - kOldestDump);
    while (found.empty() && is_requested[rank] &&
           fs::file_time_type::clock::now() < now + kDumpTimeout) {
      std::this_thread::sleep_for(kDumpPoll);
      found = counts_dumped(environment, rank, pid, now);
    }
    counts.insert(counts.end(), found.begin(), found.end());
  }
  return counts;
}

}  // namespace platoon::stacks
