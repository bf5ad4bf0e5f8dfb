#include "agent/workers/error_files.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <chrono>

#include "base/fd.hpp"

namespace platoon::agent {
namespace {

constexpr std::size_t kMaxBytes = std::size_t{256} << 10;

}  // namespace

ErrorFiles::~ErrorFiles() {
  for (const auto& [rank, path] : paths_) ::unlink(path.c_str());
}

void ErrorFiles::name_for(int rank, Environment& environment) {
  std::string folder = value_of(environment, "TMPDIR");
  if (!folder.starts_with('/')) folder = "/tmp";
  if (::access(folder.c_str(), W_OK | X_OK) != 0) return;
  environment["TORCHELASTIC_ERROR_FILE"] = paths_[rank] =
      folder + "/platoon-error-" + random_id(16) + ".json";
}

link::RecordedError ErrorFiles::take(int rank) {
  using namespace std::chrono;
  const auto entry = paths_.extract(rank);
  struct stat info {};
  if (!entry || ::lstat(entry.mapped().c_str(), &info) != 0) return {};
  link::RecordedError error;
  // Reading a pipe would block the agent.
  if (S_ISREG(info.st_mode)) error.json = read_file_or_empty(entry.mapped(), kMaxBytes);
  ::unlink(entry.mapped().c_str());
  const auto written = seconds(info.st_mtim.tv_sec) + nanoseconds(info.st_mtim.tv_nsec);
  error.age_ms =
      duration_cast<milliseconds>(system_clock::now().time_since_epoch() - written).count();
  return error;
}

}  // namespace platoon::agent
