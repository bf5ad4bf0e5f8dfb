#include "link/files/file_tree.hpp"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "base/environment.hpp"
#include "base/fd.hpp"
#include "base/text.hpp"
#include "link/project_paths.hpp"

namespace platoon::link {
namespace {

constexpr std::string_view kPartialPrefix = ".platoon-part-";

bool has_wildcard(const std::string& text) { return text.find_first_of("*?[") != text.npos; }

}  // namespace

bool FileEntry::seems_copy_of(const FileEntry& original) const {
  if (kind != original.kind) return false;
  if (kind != Kind::regular) return target == original.target;
  return size == original.size && is_copied_time(modified_ns, original.modified_ns);
}

FileEntry entry_at(const std::string& path, bool follows_link) {
  struct stat info {};
  if (::fstatat(AT_FDCWD, path.c_str(), &info, follows_link ? 0 : AT_SYMLINK_NOFOLLOW) != 0) {
    if (errno == ENOENT || errno == ENOTDIR || errno == ELOOP) return {path};
    throw_errno("cannot read " + path);
  }
  FileEntry entry{path,         kind_of_mode(info.st_mode),   info.st_mode & ACCESSPERMS,
                  info.st_size, nanoseconds_of(info.st_mtim), nanoseconds_of(info.st_ctim),
                  info.st_ino};
  if (entry.kind == FileEntry::Kind::symlink) entry.target = std::filesystem::read_symlink(path);
  return entry;
}

void walk_tree(const FileEntry& top, const std::function<bool(const FileEntry&)>& visit) {
  if (top.kind == FileEntry::Kind::none || top.kind == FileEntry::Kind::other) return;
  if (!visit(top) || top.kind != FileEntry::Kind::folder) return;
  std::vector<std::string> names;
  try {
    names = names_in(top.path);
  } catch (const std::system_error& error) {
    // A running job removes its old checkpoints.
    if (error.code() != std::errc::no_such_file_or_directory) throw;
  }
  for (const std::string& name : names) {
    if (!name.starts_with(kPartialPrefix)) walk_tree(entry_at(top.path + "/" + name), visit);
  }
}

bool leads_away(const FileEntry& link) {
  return link.target.starts_with('/') || link.target.starts_with("../");
}

std::string partial_name() { return std::string(kPartialPrefix) + random_id(8); }

bool fits_pattern(const std::string& pattern, const std::string& name) {
  return pattern == name || ::fnmatch(pattern.c_str(), name.c_str(), FNM_PERIOD) == 0;
}

// Not glob(3), which would bring the lookup of users into the static agent.
std::vector<FileEntry> list_matches(const std::string& folder, const std::string& pattern) {
  std::vector<std::string> matches{folder};
  for (const std::string& part : split(pattern, '/')) {
    for (const std::string& parent : std::exchange(matches, {})) {
      const bool is_plain = !has_wildcard(part);
      for (const std::string& name :
           is_plain ? std::vector{part} : names_in_or_none(parent + "/")) {
        if (fits_pattern(part, name)) matches.push_back(join({parent, name}, "/"));
      }
    }
  }
  std::vector<FileEntry> entries;
  for (const std::string& match : matches) {
    const FileEntry top = entry_at(match);
    const bool follows = !top.target.empty() && (!has_wildcard(pattern) || leads_away(top));
    walk_tree(follows ? entry_at(match, /*follows_link=*/true) : top, [&](const FileEntry& entry) {
      entries.emplace_back(entry).path.erase(0, folder.size() + 1);
      return true;
    });
  }
  return entries;
}

void create_entry(const std::string& path, const FileEntry& entry, const Content& content) {
  const auto check = [&path](bool has_worked) {
    if (!has_worked) throw_errno("cannot write " + path);
  };
  if (entry.kind == FileEntry::Kind::folder) {
    return check(::mkdir(path.c_str(), entry.mode | S_IRWXU) == 0 || errno == EEXIST);
  }
  if (entry.kind == FileEntry::Kind::symlink) {
    check(::symlink(entry.target.c_str(), path.c_str()) == 0);
  } else {
    const Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, entry.mode));
    check(static_cast<bool>(file));
    content([&](std::string_view bytes) { check(write_all(file.get(), bytes)); });
    // NFS reports a full disk or quota only when a descriptor is closed.
    check(::close(::dup(file.get())) == 0);
  }
  const timespec times[] = {
      {.tv_nsec = UTIME_NOW},
      {.tv_sec = entry.modified_ns / 1'000'000'000, .tv_nsec = entry.modified_ns % 1'000'000'000}};
  check(::utimensat(AT_FDCWD, path.c_str(), times, AT_SYMLINK_NOFOLLOW) == 0);
}

void replace_entry(const std::string& path, const FileEntry& entry, const Content& content) {
  const std::filesystem::path folder = std::filesystem::path(path).parent_path();
  std::error_code reported_below;
  std::filesystem::create_directories(folder, reported_below);
  if (entry.kind == FileEntry::Kind::folder) return create_entry(path, entry, content);
  const std::string partial = folder / partial_name();
  try {
    create_entry(partial, entry, content);
    if (::rename(partial.c_str(), path.c_str()) != 0) throw_errno("");
  } catch (const std::system_error& error) {
    ::unlink(partial.c_str());
    throw std::system_error(error.code(), "cannot write " + path);
  } catch (...) {
    ::unlink(partial.c_str());
    throw;
  }
}

}  // namespace platoon::link
