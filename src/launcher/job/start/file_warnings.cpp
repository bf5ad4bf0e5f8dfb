#include "launcher/job/start/file_warnings.hpp"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/messages.hpp"

namespace platoon::launcher {
namespace {

using HostGroup = std::vector<const HostSetup*>;

std::string listed(std::vector<std::string> names) {
  return config::printable(first_few(std::move(names), 8));
}

std::string names_of(const HostGroup& hosts) {
  std::vector<std::string> names;
  for (const HostSetup* host : hosts) names.push_back(host->config.name);
  return listed(std::move(names));
}

// The hosts that have the most common version of one file, and the others that have the file.
struct VersionSplit {
  HostGroup usual;  // empty: the launcher's folder has the version to compare with
  HostGroup odd;
  auto operator<=>(const VersionSplit&) const = default;
};

// In a tie, the first host's version counts as the usual one.
VersionSplit split_by_version(const HostGroup& holders, const std::string& path) {
  std::map<std::uint64_t, int> counts;
  for (const HostSetup* host : holders) ++counts[host->code.at(path)];
  const HostSetup* model = *std::ranges::max_element(
      holders, {}, [&](const HostSetup* host) { return counts[host->code.at(path)]; });
  VersionSplit sides;
  for (const HostSetup* host : holders) {
    (host->code.at(path) == model->code.at(path) ? sides.usual : sides.odd).push_back(host);
  }
  return sides;
}

CodeDifference describe_split(const VersionSplit& sides, const std::vector<std::string>& paths,
                              const config::Plan& plan) {
  CodeDifference difference;
  for (const HostSetup* host : sides.odd) difference.hosts.push_back(host->id);
  difference.problem = {
      Problem::Code::code_differs,
      fmt::format("{} {} between {} and {}", listed(paths),
                  paths.size() == 1 ? "differs" : "differ",
                  sides.usual.empty() ? "the launcher's folder" : names_of(sides.usual),
                  names_of(sides.odd)),
      plan.sync.value ? "--sync leaves out newer files, ignored files and those outside the folder"
                      : "copy the launcher's folder to the hosts with --sync",
      Problem::Severity::warning};
  return difference;
}

}  // namespace

std::vector<CodeDifference> code_differences(const std::vector<HostSetup>& hosts,
                                             const config::Plan& plan) {
  // With --workdir, the launcher's folder may have nothing to do with the job.
  const bool launcher_has_code = plan.workdir.is_default() && !plan.sync.value;
  std::map<std::string, HostGroup> holders;
  for (const HostSetup& host : hosts) {
    for (const auto& [path, digest] : host.code) holders[path].push_back(&host);
  }
  std::map<VersionSplit, std::vector<std::string>> paths_by_split;
  for (const auto& [path, group] : holders) {
    VersionSplit sides = split_by_version(group, path);
    if (sides.odd.empty() && launcher_has_code && !path.starts_with('/')) {
      const std::uint64_t own = link::digest_of_file(path);
      if (own != 0 && own != group.front()->code.at(path)) std::swap(sides.usual, sides.odd);
    }
    if (!sides.odd.empty()) paths_by_split[sides].push_back(path);
  }
  std::vector<CodeDifference> differences;
  differences.reserve(paths_by_split.size());
  for (const auto& [sides, paths] : paths_by_split) {
    differences.push_back(describe_split(sides, paths, plan));
  }
  return differences;
}

std::vector<std::string> kept_file_warnings(const std::vector<HostSetup>& hosts) {
  std::map<std::vector<std::string>, HostGroup> keepers;
  for (const HostSetup& host : hosts) {
    if (!host.kept_files.empty()) keepers[host.kept_files].push_back(&host);
  }
  std::vector<std::string> warnings;
  warnings.reserve(keepers.size());
  for (const auto& [paths, group] : keepers) {
    warnings.push_back(
        fmt::format("{}: --sync kept the newer {} there; to replace a file, delete it there or "
                    "touch it here",
                    names_of(group), listed(paths)));
  }
  return warnings;
}

}  // namespace platoon::launcher
