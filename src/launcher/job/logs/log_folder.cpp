#include "launcher/job/logs/log_folder.hpp"

#include <fcntl.h>

#include <algorithm>
#include <ctime>
#include <filesystem>
#include <map>

#include <fmt/core.h>

namespace platoon::launcher {
namespace {

namespace fs = std::filesystem;

std::string local_time_stamp() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  ::localtime_r(&now, &parts);
  char text[32];
  return {text, std::strftime(text, sizeof text, "%Y-%m-%d_%H-%M-%S", &parts)};
}

// The link is a convenience, and some file systems have none.
void point_latest_at(const fs::path& folder) {
  const fs::path fresh = folder / "latest";
  std::error_code ignored;
  fs::create_symlink(folder.filename(), fresh, ignored);
  fs::rename(fresh, folder.parent_path() / "latest", ignored);
  fs::remove(fresh, ignored);
}

}  // namespace

std::string create_log_folder(const std::string& log_dir, const std::string& name) {
  const fs::path parent = fs::path(log_dir) / name;
  const std::string stamp = local_time_stamp();
  try {
    fs::create_directories(parent);
    fs::path folder = parent / stamp;
    for (int number = 2; !fs::create_directory(folder); ++number) {
      folder = parent / fmt::format("{}_{}", stamp, number);
    }
    point_latest_at(folder);
    return folder;
  } catch (const fs::filesystem_error& error) {
    throw std::runtime_error(
        fmt::format("cannot make the log folder {}: {}; name another with --log-dir",
                    parent.string(), error.code().message()));
  }
}

void name_logs(Roster& roster) {
  std::map<std::string, int> uses;
  for (Roster::Process& process : roster.processes) {
    const bool is_worker = process.role == Role::worker;
    process.log = fmt::format("{}_{}", name_of(process.role), process.device);
    std::replace(process.log.begin(), process.log.end(), '/', '_');
    if (is_worker && roster.hosts.size() > 1)
      process.log.insert(0, roster.names[process.host] + "/");
    ++uses[process.log];
  }
  for (Roster::Process& process : roster.processes) {
    if (uses[process.log] > 1) process.log += fmt::format("_rank{}", *process.rank());
    if (roster.attempt > 0) process.log.insert(0, fmt::format("attempt_{}/", roster.attempt));
  }
}

Fd create_log_file(const std::string& path) {
  std::error_code reported_by_open;
  fs::create_directories(fs::path(path).parent_path(), reported_by_open);
  Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file) throw_errno("cannot create " + path);
  return file;
}

}  // namespace platoon::launcher
