#pragma once

// The index of the user's recent jobs: a folder of links to their log folders, named TIME-ID. TIME
// is when the job was last known to run, which is all that another host can learn of its launcher.
// Until the job ends, the name is TIME-live-ID, which earlier releases read in the same way.

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace platoon::launcher::watch {

using WallTime = std::chrono::system_clock::time_point;

// A job that has not renewed its link for this long is gone, even if clocks differ somewhat.
inline constexpr std::chrono::minutes kLinkExpiry{10};

struct IndexEntry {
  std::string id;
  std::string folder;
  std::optional<WallTime> alive_at;
};

// ~/.local/state/platoon/`name`; empty if the user has no home.
std::filesystem::path state_folder(const char* name);

// An entry for each symbolic link in that folder, with the link's name as its id.
std::vector<IndexEntry> links_in(const std::filesystem::path& folder);

// Of several entries for one job, the last counts.
std::vector<IndexEntry> read_index();
// The entry of one job. It has only the id if there is none.
IndexEntry indexed(const std::string& id);

// Adds a job to the index, and renews its link until destroyed. It also removes the oldest links of
// ended jobs. All registrations of a process share their threads, and none waits for more than a
// second for a home folder that blocks.
class IndexRegistration {
 public:
  explicit IndexRegistration(IndexEntry job);
  IndexRegistration(const IndexRegistration&) = delete;
  ~IndexRegistration();

  // Why the job is not listed; empty if it is.
  const std::string& problem() const { return problem_; }

 private:
  class Link;
  class Renewer;

  std::shared_ptr<Link> link_;
  std::shared_ptr<Renewer> renewer_;
  std::string problem_;
};

}  // namespace platoon::launcher::watch
