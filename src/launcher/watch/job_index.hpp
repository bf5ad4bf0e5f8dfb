#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <thread>
#include <vector>

// Where the user's recent jobs keep their logs: a folder of links, named TIME-ID. TIME is when the
// job was last known to run, which is all that another host can learn of its launcher.
namespace platoon::launcher::watch {

using WallTime = std::chrono::system_clock::time_point;

// A job that has not renewed its link for this long is gone, even if clocks differ somewhat.
inline constexpr std::chrono::minutes kLinkExpiry{10};

struct IndexEntry {
  std::string id;
  std::string folder;
  std::optional<WallTime> alive_at;
};

// Of several entries for one job, the last counts.
std::vector<IndexEntry> read_index();

// Keeps a job's link fresh for as long as it lives. It also forgets the oldest jobs.
class IndexRegistration {
 public:
  explicit IndexRegistration(IndexEntry job);

  // Why the job is not listed; empty if it is.
  const std::string& problem() const { return problem_; }

 private:
  std::error_code renew();
  void keep_renewing(const std::stop_token& stop);

  IndexEntry job_;
  std::filesystem::path folder_;
  std::filesystem::path link_;
  std::string problem_;
  // A home on a dead NFS server must not hold up a job that is running.
  std::jthread renewer_;
};

}  // namespace platoon::launcher::watch
