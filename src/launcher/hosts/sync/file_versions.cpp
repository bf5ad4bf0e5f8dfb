#include "launcher/hosts/sync/file_versions.hpp"

#include <algorithm>
#include <map>

#include "base/fd.hpp"
#include "base/wire.hpp"
#include "launcher/hosts/launcher_cache.hpp"

namespace platoon::launcher {
namespace {

using VersionHistory = std::map<std::string, std::vector<FileVersion>>;

// The first line of a history, with the version of its format. One of any other is begun afresh.
constexpr std::string_view kHistoryTag = "platoon-sync 1\n";
constexpr std::int64_t kNsPerSecond = 1'000'000'000;
constexpr std::size_t kVersionsKept = 32;
constexpr std::size_t kMaxHistoryBytes = std::size_t{1} << 30;

VersionHistory decode_history(const std::string& bytes) {
  if (!bytes.starts_with(kHistoryTag)) return {};
  try {
    return wire::decode<VersionHistory>(std::string_view(bytes).substr(kHistoryTag.size()));
  } catch (const wire::Malformed&) {
    return {};
  }
}

bool is_copy_of(const FileVersion& version, const link::FileState& there) {
  return there.size == version.size && link::is_copied_time(there.modified_ns, version.modified_ns);
}

}  // namespace

std::int64_t clock_lead_ns(std::int64_t read_ns, std::int64_t asked_ns) {
  return std::max(read_ns - unix_ns(), std::min<std::int64_t>(0, read_ns - asked_ns));
}

void recall_versions(std::vector<ListedFile>& files, const std::string& history) {
  const std::string saved = read_file_or_empty(history, kMaxHistoryBytes);
  VersionHistory earlier = decode_history(saved);
  VersionHistory present;
  const std::int64_t now = unix_ns();
  for (ListedFile& file : files) {
    if (file.state.kind == link::FileState::Kind::folder) continue;
    std::vector<FileVersion>& versions = file.versions = std::move(earlier[file.path]);
    if (versions.empty() || versions.back().size != file.state.size ||
        versions.back().modified_ns != file.state.modified_ns) {
      versions.push_back({file.state.size, file.state.modified_ns, now});
    }
    if (versions.size() > kVersionsKept) versions.erase(versions.begin());
    present[file.path] = versions;
  }
  if (const std::string bytes = std::string(kHistoryTag) + wire::encode(present); bytes != saved) {
    save_cache_file(history, bytes);
  }
}

HostCopy judge_host_copy(const ListedFile& file, const link::FileState& there,
                         std::int64_t host_ahead_ns) {
  using FileKind = link::FileState::Kind;
  if (file.state.kind == FileKind::folder) {
    // rsync would remove the file to make the folder.
    if (there.kind == FileKind::regular &&
        there.modified_ns - host_ahead_ns > file.state.modified_ns) {
      return HostCopy::newer;
    }
    return there.kind == FileKind::folder ? HostCopy::current : HostCopy::outdated;
  }
  if (there.kind != FileKind::regular && there.kind != FileKind::symlink) return HostCopy::outdated;
  const FileVersion& present = file.versions.back();
  if (there.kind == file.state.kind && is_copy_of(present, there)) {
    return there.is_executable == file.state.is_executable ? HostCopy::current : HostCopy::outdated;
  }
  const auto is_source = [&](const FileVersion& version) { return is_copy_of(version, there); };
  if (std::ranges::any_of(file.versions, is_source)) return HostCopy::outdated;

  // The launcher's file existed when it was listed, even if it bears a time in the future.
  const std::int64_t written = there.modified_ns - host_ahead_ns;
  const bool follows_listing = written > present.listed_ns && written <= unix_ns();
  // The times of two hosts' disks say nothing of their order within a second.
  const bool has_later_time = written - present.modified_ns >= kNsPerSecond;
  return has_later_time || follows_listing ? HostCopy::newer : HostCopy::outdated;
}

}  // namespace platoon::launcher
