#include "launcher/job/start/open_files.hpp"

#include <fmt/core.h>

#include "base/process.hpp"
#include "base/text.hpp"

namespace platoon::launcher {
namespace {

// The event loop, the records, the listening sockets, and what is open for a moment.
constexpr std::int64_t kOwnFiles = 40;
// Both directions of a link, and the transport's own pipes or sockets.
constexpr std::int64_t kFilesPerHost = 4;

// A worker that uses the library has a connection to the controller thread.
std::int64_t launcher_files(std::int64_t hosts, std::int64_t workers) {
  return kOwnFiles + kFilesPerHost * hosts + workers;
}

std::optional<Problem> check_files(const std::string& subject, std::int64_t needed,
                                   std::int64_t limit) {
  if (needed <= limit) return std::nullopt;
  return Problem{
      Problem::Code::too_few_files,
      fmt::format("{} takes {} open files, and the hard limit is {}", subject, needed, limit),
      fmt::format("raise `ulimit -Hn` to {} or more, or start a smaller job", needed)};
}

}  // namespace

std::optional<Problem> check_launcher_files(std::int64_t hosts, std::int64_t workers) {
  // Each host will have at least one worker.
  return check_files(
      "launching " + (workers == 0 ? "on " + count_of(hosts, "host") : count_of(workers, "worker")),
      launcher_files(hosts, workers == 0 ? hosts : workers), open_file_limit());
}

bool has_files_for_logs(std::int64_t hosts, std::int64_t workers) {
  // Some programs connect to the controller thread more than once, as from a forked child.
  return 2 * launcher_files(hosts, workers) + 2 * workers <= open_file_limit();
}

std::optional<Problem> check_agent_files(std::int64_t limit, std::int64_t workers,
                                         bool has_sockets) {
  return check_files("running " + count_of(workers, "worker"),
                     kOwnFiles + (has_sockets ? 3 : 2) * workers, limit);
}

}  // namespace platoon::launcher
