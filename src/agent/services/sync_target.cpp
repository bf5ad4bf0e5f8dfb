#include "agent/services/sync_target.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "base/event_loop.hpp"

namespace platoon::agent {
namespace {

// The agent sends no heartbeat while it reads files, which on a network's disk can take long.
constexpr std::chrono::milliseconds kLongestDescription{100};

[[noreturn]] void refuse_folder(const std::string& what, const std::string& reason) {
  throw ProblemError(Problem::Code::sync_failed, what + ": " + reason,
                     "name another folder with --workdir");
}

}  // namespace

SpawnRequest find_rsync(const link::SyncTarget& target) {
  for (const Environment& environment : {current_environment(), target.environment}) {
    if (const auto path = find_system_program("rsync", environment)) {
      return {.path = *path, .environment = environment};
    }
  }
  throw ProblemError(Problem::Code::sync_failed, "there is no rsync there", "install it");
}

void make_sync_folder(const link::SyncTarget& target) {
  std::error_code error;
  std::filesystem::create_directories(target.folder, error);
  if (error) refuse_folder("cannot make " + target.folder, error.message());
}

void check_sync_target(const link::CheckSync& check) {
  find_rsync(check.target);
  const std::string& folder = check.target.folder;
  std::filesystem::path nearest = folder;
  while (::access(nearest.c_str(), F_OK) != 0 && nearest.has_relative_path()) {
    nearest = nearest.parent_path();
  }
  const bool exists = nearest == folder;
  if (exists && !check.writes) return;
  if (::access((nearest / ".").c_str(), W_OK) != 0) {
    const std::string reason = std::strerror(errno);
    refuse_folder((exists ? "cannot write to " : "cannot make ") + folder, reason);
  }
}

link::FilesDescribed describe_files(const link::DescribeFiles& request) {
  const Clock::time_point deadline = Clock::now() + kLongestDescription;
  const std::string folder = request.folder + "/";
  link::FilesDescribed described;
  for (const std::string& path : request.paths) {
    described.files.push_back(request.with_digests ? link::state_with_digest(folder + path)
                                                   : link::state_of_file(folder + path));
    if (Clock::now() >= deadline) break;
  }
  return described;
}

}  // namespace platoon::agent
