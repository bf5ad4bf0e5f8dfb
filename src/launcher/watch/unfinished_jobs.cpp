#include "launcher/watch/unfinished_jobs.hpp"

#include "base/environment.hpp"
#include "base/fd.hpp"

namespace platoon::launcher::watch {
namespace {

std::filesystem::path marks_folder() { return state_folder("unfinished"); }
std::string mark_suffix() { return "@" + this_host_name(); }

}  // namespace

void mark_unfinished(const IndexEntry& job) {
  const std::filesystem::path folder = marks_folder();
  std::filesystem::create_directories(folder);
  std::filesystem::create_symlink(job.folder, folder / (job.id + mark_suffix()));
  flush_to_disk(folder);
}

void unmark_unfinished(const std::string& job_id) {
  std::error_code missing;
  std::filesystem::remove(marks_folder() / (job_id + mark_suffix()), missing);
}

std::vector<IndexEntry> unfinished_jobs() {
  const std::string suffix = mark_suffix();
  std::vector<IndexEntry> jobs;
  for (const auto& [name, folder, alive_at] : links_in(marks_folder())) {
    if (name.ends_with(suffix)) jobs.push_back({name.substr(0, name.find('@')), folder});
  }
  return jobs;
}

}  // namespace platoon::launcher::watch
