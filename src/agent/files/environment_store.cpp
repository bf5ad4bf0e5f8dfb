#include "agent/files/environment_store.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/environment.hpp"
#include "base/problem.hpp"
#include "base/wire.hpp"
#include "link/project_paths.hpp"

namespace platoon::agent {
namespace {

constexpr std::string_view kManifestHeader = "platoon environment 1\n";
constexpr std::size_t kMaxManifestBytes = std::size_t{1} << 30;
constexpr std::size_t kVersionsOfOneOrigin = 3;
constexpr std::chrono::seconds kUnusedEnvironmentLife = std::chrono::days(30);
constexpr std::chrono::seconds kUnusedDraftLife = std::chrono::days(1);

// NFS gives an exclusive lock only to a writer.
Fd open_to_lock(const std::string& path, int flags = 0) {
  return Fd(::open(path.c_str(), O_RDWR | O_CLOEXEC | flags, 0600));
}

// Whoever held the lock before may have removed the file.
bool is_still_at(const Fd& file, const std::string& path) {
  struct stat info {};
  return ::fstat(file.get(), &info) == 0 && link::entry_at(path).inode == info.st_ino;
}

std::int64_t bytes_below(const std::string& folder) {
  std::int64_t bytes = 0;
  link::walk_tree(link::entry_at(folder), [&bytes](const link::FileEntry& entry) {
    if (entry.kind == link::FileEntry::Kind::regular) bytes += entry.size;
    return true;
  });
  return bytes;
}

}  // namespace

std::string EnvironmentStore::lock_path(const std::string& name) const {
  return name.ends_with(".draft") ? (folder_ / name).replace_extension("lock")
                                  : folder_ / name / "manifest";
}

Fd EnvironmentStore::use(const std::string& name) const {
  Fd lock = open_to_lock(lock_path(name));
  if (!lock || !lock_file(lock, LOCK_SH) || !is_still_at(lock, lock_path(name))) return {};
  ::utimensat(AT_FDCWD, (folder_ / name).c_str(), nullptr, 0);
  return lock;
}

Fd EnvironmentStore::lock_draft(const std::string& name) const {
  const std::string path = lock_path(name + ".draft");
  std::error_code reported_below;
  std::filesystem::create_directories(folder_, reported_below);
  ::chmod(folder_.c_str(), S_IRWXU);
  while (true) {
    Fd lock = open_to_lock(path, O_CREAT);
    // Without locks, hosts that share the store would write one draft, and remove what is in use.
    if (!lock || TEMP_FAILURE_RETRY(::flock(lock.get(), LOCK_EX)) != 0) {
      const std::error_code error =
          reported_below ? reported_below : std::error_code(errno, std::generic_category());
      throw ProblemError(
          Problem::Code::sync_failed,
          "cannot write and lock files in " + folder_.string() + ": " + error.message(),
          "name another folder with -e XDG_CACHE_HOME=FOLDER");
    }
    if (is_still_at(lock, path)) return lock;
  }
}

Fd EnvironmentStore::commit(const std::string& name, const link::Manifest& manifest) const {
  const std::filesystem::path draft = folder_ / (name + ".draft");
  Fd lock = open_to_lock(draft / "manifest", O_CREAT | O_TRUNC);
  if (!lock || !write_all(lock.get(), std::string(kManifestHeader) + wire::encode(manifest)) ||
      ::syncfs(lock.get()) != 0) {
    throw_errno("cannot write to " + draft.string());
  }
  lock_file(lock, LOCK_SH);
  // What is left of one that somebody has deleted by hand.
  if (!use(name)) remove(name);
  if (::rename(draft.c_str(), (folder_ / name).c_str()) != 0)
    throw_errno("cannot rename " + draft.string());
  ::unlink(lock_path(name + ".draft").c_str());
  return lock;
}

std::optional<link::Manifest> EnvironmentStore::manifest_of(const std::string& name) const {
  const std::string bytes = read_file_or_empty(folder_ / name / "manifest", kMaxManifestBytes);
  if (name.find('.') != std::string::npos || !bytes.starts_with(kManifestHeader))
    return std::nullopt;
  try {
    return wire::decode<link::Manifest>(std::string_view(bytes).substr(kManifestHeader.size()));
  } catch (const wire::Malformed&) {
    return std::nullopt;
  }
}

std::optional<Fd> EnvironmentStore::lock_unused(const std::string& name) const {
  Fd lock = open_to_lock(lock_path(name));
  if (lock && !lock_file(lock, LOCK_EX | LOCK_NB)) return std::nullopt;
  return lock;
}

std::vector<link::StoredEnvironment> EnvironmentStore::list() const {
  std::vector<link::FileEntry> folders;
  for (const std::string& name : link::names_in_or_none(folder_)) {
    link::FileEntry entry = link::entry_at(folder_ / name);
    entry.path = name;
    if (entry.kind == link::FileEntry::Kind::folder) folders.push_back(std::move(entry));
  }
  std::ranges::sort(folders, std::greater(), &link::FileEntry::modified_ns);
  std::vector<link::StoredEnvironment> stored;
  for (const link::FileEntry& entry : folders) {
    link::StoredEnvironment one{
        .name = entry.path,
        .idle_seconds =
            std::max<std::int64_t>(link::unix_ns() - entry.modified_ns, 0) / 1'000'000'000,
        .is_in_use = !lock_unused(entry.path)};
    if (const std::optional<link::Manifest> manifest = manifest_of(one.name)) {
      one.origin = manifest->origin;
      for (const link::ShippedFile& file : manifest->files) one.bytes += file.entry.size;
    } else {
      one.bytes = bytes_below(folder_ / one.name);
    }
    stored.push_back(std::move(one));
  }
  return stored;
}

void EnvironmentStore::remove(const std::string& name) const {
  const std::filesystem::path aside = folder_ / (random_id(12) + ".removed");
  {
    const std::optional<Fd> lock = lock_unused(name);
    if (!lock || ::rename((folder_ / name).c_str(), aside.c_str()) != 0) return;
    if (name.ends_with(".draft")) ::unlink(lock_path(name).c_str());
  }
  // Another host that shares the store may be removing it too.
  std::error_code ignored;
  std::filesystem::remove_all(aside, ignored);
}

void EnvironmentStore::remove_old(const std::string& origin) const {
  std::size_t versions = 0;
  for (const link::StoredEnvironment& one : list()) {
    const bool is_whole = one.name.find('.') == std::string::npos;
    const auto life = is_whole ? kUnusedEnvironmentLife : kUnusedDraftLife;
    if ((one.origin == origin && ++versions > kVersionsOfOneOrigin) ||
        one.idle_seconds > life.count())
      remove(one.name);
  }
}

}  // namespace platoon::agent
