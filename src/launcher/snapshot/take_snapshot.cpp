#include "launcher/snapshot/take_snapshot.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "config/error.hpp"
#include "launcher/snapshot/git.hpp"
#include "launcher/snapshot/project_listing.hpp"
#include "link/project_paths.hpp"
#include "link/state_folder.hpp"

namespace platoon::launcher {
namespace {

namespace fs = std::filesystem;

std::string resolved(const fs::path& path) {
  std::error_code unreadable;
  return fs::weakly_canonical(path, unreadable);
}

// `path` less `subfolder` at its end; empty if it does not end so.
std::string without_subfolder(const std::string& path, const std::string& subfolder) {
  std::string normal = fs::path(path).lexically_normal();
  if (normal.size() > 1 && normal.ends_with('/')) normal.pop_back();
  if (subfolder.empty()) return normal;
  if (!normal.ends_with("/" + subfolder)) return "";
  return normal.substr(0, normal.size() - subfolder.size() - 1);
}

ProjectFolder find_project(const config::Plan& plan, const Environment& environment,
                           const std::string& code) {
  const std::string folder = fs::canonical(code);
  const std::string home = resolved(value_of(environment, "HOME"));
  const std::string tree = git_work_tree_of(folder);
  ProjectFolder project{.top = folder};
  project.is_in_work_tree =
      tree == folder || (!tree.empty() && !ask_git(environment, folder, {"check-ignore", "."}));
  // A repository in the home folder is for the user's settings, and is not the project. With
  // --sync, the hosts' --workdir stands for this folder, and nothing there for those above it.
  if (project.is_in_work_tree && tree != home && (!plan.sync.value || plan.workdir.is_default())) {
    project.top = tree;
    project.subfolder = link::path_within(tree, folder).value();
  }
  project.is_home = project.top == home;
  project.not_code = {resolved(plan.log_dir.value),
                      resolved(link::state_folder(environment, "jobs").parent_path())};
  if (plan.sync.value) {
    project.not_code.push_back(resolved(expand_home(plan.workdir.value, environment)));
  }
  return project;
}

}  // namespace

std::string code_folder(const config::Plan& plan, const Environment& environment,
                        const std::string& working_folder) {
  return plan.sync.value ? working_folder : expand_home(plan.workdir.value, environment);
}

link::ProjectSnapshot take_snapshot(const config::Plan& plan, const Environment& environment,
                                    const std::string& folder) {
  try {
    const ProjectFolder project = find_project(plan, environment, folder);
    ProjectListing listing = list_project(project, environment);
    const link::SnapshotStore store(environment);
    link::SnapshotDraft draft(store.taken());
    draft.append_project(project.top, std::move(listing.entries));
    draft.commit();
    // Where workers run, their agents do this, and more.
    if (std::ranges::none_of(plan.hosts, &config::Host::is_local)) store.remove_old();

    // The path that the user knows it by is the likelier to be the same on other hosts.
    std::string known = without_subfolder(folder, project.subfolder);
    if (resolved(known) != project.top) known = project.top;
    const std::string on_hosts = without_subfolder(plan.workdir.value, project.subfolder);
    const bool is_named = plan.sync.value && !plan.workdir.is_default();
    return {
        .digest = draft.digest(),
        .project = known,
        .host_project = is_named || expand_home(on_hosts, environment) == known ? on_hosts : known,
        .subfolder = project.subfolder,
        .rules = std::move(listing.rules),
        .left_out = std::move(listing.left_out)};
  } catch (const std::system_error& error) {
    throw config::Error(fmt::format(
        "the snapshot cannot be taken: {}\n  add a path that cannot be read to .gitignore; to "
        "store snapshots elsewhere, set XDG_STATE_HOME; or use --no-snapshot",
        error.what()));
  }
}

std::string stored_snapshot(const link::ProjectSnapshot& snapshot, const Environment& environment) {
  const link::SnapshotStore store(environment);
  std::string file = store.find(snapshot.digest);
  if (!file.empty()) return file;
  throw config::Error(fmt::format("the job's snapshot {} has been removed; start the job anew",
                                  (store.taken() / snapshot.digest).string()));
}

}  // namespace platoon::launcher
