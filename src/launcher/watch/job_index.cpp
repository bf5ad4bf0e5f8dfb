#include "launcher/watch/job_index.hpp"

#include <algorithm>
#include <filesystem>

#include <fmt/core.h>

#include "base/environment.hpp"
#include "launcher/watch/visit.hpp"

namespace platoon::launcher::watch {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kJobsKept = 200;

// Empty if the user has no home.
fs::path index_folder() {
  const Environment environment = current_environment();
  const fs::path state = value_of(environment, "XDG_STATE_HOME");
  if (state.is_absolute()) return state / "platoon/jobs";
  const fs::path home = value_of(environment, "HOME");
  return home.is_absolute() ? home / ".local/state/platoon/jobs" : "";
}

std::vector<fs::path> links_oldest_first(const fs::path& folder) {
  std::vector<fs::path> links;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (std::error_code gone; entry->is_symlink(gone)) links.push_back(entry->path());
  }
  std::ranges::sort(links, {}, &fs::path::native);
  return links;
}

std::string id_of(const fs::path& link) {
  const std::string name = link.filename();
  return name.substr(name.find('-') + 1);
}

}  // namespace

std::string add_to_index(const IndexEntry& job) {
  const fs::path folder = index_folder();
  if (folder.empty()) return "neither HOME nor XDG_STATE_HOME is set";
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  std::error_code error;
  fs::create_directories(folder, error);
  if (!error)
    fs::create_symlink(job.folder, folder / fmt::format("{:020}-{}", now.count(), job.id), error);
  if (error) return fmt::format("cannot write to {}: {}", folder.string(), error.message());

  const std::vector<fs::path> links = links_oldest_first(folder);
  for (std::size_t i = 0; i + kJobsKept < links.size(); ++i) {
    if (Visit(id_of(links[i])).has_ended()) fs::remove(links[i], error);
  }
  return "";
}

std::vector<IndexEntry> read_index() {
  std::vector<IndexEntry> entries;
  for (const fs::path& link : links_oldest_first(index_folder())) {
    std::error_code gone;
    const fs::path folder = fs::read_symlink(link, gone);
    if (!gone) entries.push_back({id_of(link), folder});
  }
  return entries;
}

}  // namespace platoon::launcher::watch
