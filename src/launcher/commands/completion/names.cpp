#include "launcher/commands/completion/names.hpp"

#include <glob.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <sstream>
#include <vector>

#include "base/environment.hpp"
#include "base/text.hpp"
#include "launcher/watch/job_search.hpp"
#include "launcher/watch/known_job.hpp"

namespace platoon::launcher {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> matching(const fs::path& pattern) {
  glob_t found{};
  std::vector<fs::path> paths;
  if (::glob(pattern.c_str(), 0, nullptr, &found) == 0) {
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  }
  ::globfree(&found);
  return paths;
}

// `seen` ends a loop of Include lines, whose relative paths start at `folder`.
void add_aliases(const fs::path& file, const fs::path& folder, std::vector<fs::path>& seen,
                 Candidates& aliases) {
  std::error_code error;
  const fs::path real = fs::canonical(file, error);
  if (!fs::is_regular_file(real, error) || std::ranges::count(seen, real) > 0) return;
  seen.push_back(real);
  std::ifstream lines(real);
  for (std::string line; std::getline(lines, line);) {
    std::ranges::replace(line, '=', ' ');
    std::istringstream words(line);
    std::string keyword;
    words >> keyword;
    keyword = to_lower(keyword);
    for (std::string word; words >> std::quoted(word) && !word.starts_with('#');) {
      if (keyword == "host" && word.find_first_of("*?!") == std::string::npos) aliases[word];
      if (keyword != "include") continue;
      for (const fs::path& path : matching(folder / expand_home(word, current_environment()))) {
        add_aliases(path, folder, seen, aliases);
      }
    }
  }
}

}  // namespace

Candidates experiments() {
  Candidates found;
  for (const std::string suffix : {"_worker", "_worker.py"}) {
    for (const std::string name : matching("?*" + suffix)) {
      found[name.substr(0, name.size() - suffix.size())];
    }
  }
  return found;
}

Candidates running_jobs() {
  Candidates found;
  for (const watch::KnownJob& job : watch::list_jobs()) {
    const watch::JobView& view = job.view();
    if (view.is_over()) continue;
    found.emplace(view.name, view.state);
    found.emplace(view.id, view.name);
  }
  return found;
}

// The ids of ended jobs would crowd the list.
Candidates jobs() {
  Candidates found = running_jobs();
  found.emplace("latest", "the latest job");
  for (const watch::KnownJob& job : watch::list_jobs())
    found.emplace(job.view().name, job.view().state);
  return found;
}

Candidates network_interfaces() {
  Candidates found;
  for (const fs::path& path : matching("/sys/class/net/*/")) found[path.parent_path().filename()];
  return found;
}

Candidates ssh_aliases() {
  Candidates aliases;
  std::vector<fs::path> seen;
  for (const fs::path file :
       {expand_home("~/.ssh/config", current_environment()), std::string("/etc/ssh/ssh_config")}) {
    add_aliases(file, file.parent_path(), seen, aliases);
  }
  return aliases;
}

}  // namespace platoon::launcher
