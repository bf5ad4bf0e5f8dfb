#include "launcher/snapshot/project_listing.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <span>

#include <fmt/core.h>

#include "config/error.hpp"
#include "config/messages.hpp"
#include "launcher/snapshot/git.hpp"
#include "link/project_paths.hpp"

namespace platoon::launcher {
namespace {

namespace fs = std::filesystem;
using link::child_path;
using link::SnapshotEntry;
using EntryKind = link::FileState::Kind;

constexpr std::int64_t kMaxSnapshotBytes = std::int64_t{256} << 20;
constexpr std::size_t kMaxSnapshotEntries = 50'000;
constexpr std::size_t kMaxRulesBytes = 1 << 20;

using AmountsByPath = std::map<std::string, std::int64_t>;

std::string largest_of(const AmountsByPath& amounts, std::string (*describe)(std::int64_t)) {
  constexpr std::size_t kShown = 5;
  std::vector<std::pair<std::string, std::int64_t>> sorted(amounts.begin(), amounts.end());
  std::ranges::stable_sort(sorted, std::greater(), [](const auto& one) { return one.second; });
  sorted.resize(std::min(sorted.size(), kShown));
  std::string lines;
  for (const auto& [path, amount] : sorted) {
    lines += fmt::format("\n    {:>12}  {}", describe(amount), config::printable(path));
  }
  return lines;
}

[[noreturn]] void refuse_size(const std::string& top, const std::vector<SnapshotEntry>& entries) {
  AmountsByPath sizes;
  AmountsByPath counts;
  for (const SnapshotEntry& entry : entries) {
    if (entry.kind == EntryKind::regular) sizes[entry.path] = entry.size;
    const std::size_t slash = entry.path.find('/');
    ++counts[slash == std::string::npos ? "./" : entry.path.substr(0, slash + 1)];
  }
  const auto in_files = [](std::int64_t count) { return count_of(count, "file"); };
  throw config::Error(fmt::format(
      "the snapshot of {} goes past the limit of {} MiB or {} files\n  its largest files:{}\n"
      "  its fullest folders:{}\n"
      "  add what is not code to .gitignore, and the job will use it where it is; or start the job "
      "in its project's own folder, or use --no-snapshot",
      config::printable(top), kMaxSnapshotBytes >> 20, kMaxSnapshotEntries,
      largest_of(sizes, describe_size), largest_of(counts, in_files)));
}

// A file that is there only to make git keep its folder.
bool is_placeholder(const SnapshotEntry& entry) {
  const std::string name = fs::path(entry.path).filename();
  return entry.kind == EntryKind::regular && (name == ".gitkeep" || name == ".keep" ||
                                              name == ".gitignore" || name.starts_with("README"));
}

// A Python environment or a job's logs, whether or not a rule ignores it.
bool holds_no_code(const std::vector<std::string>& names) {
  const auto has = [&](const char* name) { return std::ranges::binary_search(names, name); };
  return has("pyvenv.cfg") || has("conda-meta") || (has("job.json") && has("events.jsonl"));
}

class ProjectWalk {
 public:
  ProjectWalk(const ProjectFolder& project, const Environment& environment)
      : project_(project), environment_(environment) {
    for (const std::string& whole : project.not_code) {
      const auto path = link::path_within(project.top, whole);
      if (path && !leads_to_workers(*path)) not_code_.insert(*path);
    }
  }

  ProjectListing run() && {
    add_content("", link::names_in(project_.top), {});
    if (bytes_ > kMaxSnapshotBytes) refuse_size(project_.top, listing_.entries);
    listing_.left_out.insert(listing_.left_out.end(), not_code_.begin(), not_code_.end());
    return std::move(listing_);
  }

 private:
  // What git ignores in the innermost repository; null if the rules must decide.
  using GitIgnored = std::shared_ptr<const std::set<std::string>>;

  bool leads_to_workers(const std::string& path) const {
    return link::path_within(path, project_.subfolder).has_value();
  }

  // Only git knows the user's own rules, and the tracked files that match a rule.
  GitIgnored ask_git_in(const std::string& folder) const {
    const auto listed =
        ask_git(environment_, child_path(project_.top, folder),
                {"ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"});
    if (!listed || listed->starts_with("./")) return nullptr;
    std::set<std::string> paths;
    for (std::string& path : split(*listed, '\0')) {
      if (path.ends_with('/')) path.pop_back();
      paths.insert(child_path(folder, path));
    }
    return std::make_shared<const std::set<std::string>>(std::move(paths));
  }

  void read_rules(const std::string& folder, const char* file) {
    const std::string path = child_path(child_path(project_.top, folder), file);
    std::ranges::move(link::parse_ignore_rules(folder, read_file_or_empty(path, kMaxRulesBytes)),
                      std::back_inserter(listing_.rules));
  }

  void add_content(const std::string& folder, const std::vector<std::string>& names,
                   GitIgnored ignored) {
    if (folder.empty() ? project_.is_in_work_tree : std::ranges::binary_search(names, ".git")) {
      ignored = ask_git_in(folder);
      read_rules(folder, ".git/info/exclude");
    }
    if (std::ranges::binary_search(names, ".gitignore")) read_rules(folder, ".gitignore");
    for (const std::string& name : names) {
      const std::string path = child_path(folder, name);
      struct stat info {};
      if (name == link::kPythonCache || not_code_.contains(path) ||
          ::lstat(child_path(project_.top, path).c_str(), &info) != 0) {
        continue;
      }
      const bool is_folder = S_ISDIR(info.st_mode);
      const bool is_ignored =
          ignored ? ignored->contains(path) : link::is_ignored(listing_.rules, path, is_folder);
      const bool is_never_taken = name == ".git" || name == ".ssh" || name == "PLATOON_LOGS" ||
                                  (project_.is_home && path.starts_with('.') && folder.empty());
      if (leads_to_workers(path)) {
        // Git lists a folder that has only ignored files, and maybe not those files.
        add_folder(path, is_ignored ? nullptr : ignored);
      } else if (is_ignored || is_never_taken) {
        leave_out(path, is_folder);
      } else if (is_folder) {
        add_folder(path, ignored);
      } else {
        add_file(path, info);
      }
    }
  }

  void leave_out(const std::string& path, bool is_folder) {
    if (!link::is_ignored(listing_.rules, path, is_folder)) listing_.left_out.push_back(path);
  }

  void add(SnapshotEntry entry) {
    bytes_ += entry.size;
    listing_.entries.push_back(std::move(entry));
    if (listing_.entries.size() > kMaxSnapshotEntries) refuse_size(project_.top, listing_.entries);
  }

  void add_file(const std::string& path, const struct stat& info) {
    if (S_ISREG(info.st_mode)) {
      return add({path, EntryKind::regular, info.st_mode & ACCESSPERMS, info.st_size});
    }
    if (!S_ISLNK(info.st_mode)) return leave_out(path, false);
    const fs::path whole = child_path(project_.top, path);
    fs::path target = fs::read_symlink(whole);
    // A link into the project must lead into the copy.
    if (link::path_within(project_.top, target)) {
      target = target.lexically_relative(whole.parent_path());
    }
    add({.path = path, .kind = EntryKind::symlink, .target = target});
  }

  // A folder whose content is all ignored is a place for data or results, and is left out whole.
  void add_folder(const std::string& path, const GitIgnored& ignored) {
    const std::vector<std::string> names = link::names_in(child_path(project_.top, path));
    const bool is_needed = leads_to_workers(path);
    if (!is_needed && holds_no_code(names)) return leave_out(path, true);
    const std::size_t start = listing_.entries.size();
    const std::size_t rules_before = listing_.rules.size();
    const std::size_t left_out_before = listing_.left_out.size();
    add({path, EntryKind::folder});
    add_content(path, names, ignored);

    const auto content = std::span(listing_.entries).subspan(start + 1);
    const bool has_no_code =
        (content.empty() && !names.empty()) || (std::ranges::all_of(content, is_placeholder) &&
                                                link::ignores_content(listing_.rules, path));
    if (is_needed || !has_no_code) return;
    listing_.entries.resize(start);
    listing_.rules.resize(rules_before);
    listing_.left_out.resize(left_out_before);
    leave_out(path, true);
  }

  const ProjectFolder& project_;
  const Environment& environment_;
  std::set<std::string> not_code_;
  ProjectListing listing_;
  std::int64_t bytes_ = 0;
};

}  // namespace

ProjectListing list_project(const ProjectFolder& project, const Environment& environment) {
  return ProjectWalk(project, environment).run();
}

}  // namespace platoon::launcher
