#pragma once

// Lists and writes files, in the same way on the launcher's host and on any other. All of it
// blocks, and throws std::system_error.

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "link/file_state.hpp"
#include "link/files/content_hash.hpp"

namespace platoon::link {

struct FileEntry {
  using Kind = FileState::Kind;

  std::string path;
  Kind kind = Kind::none;
  std::uint32_t mode = 0;
  std::int64_t size = 0;
  std::int64_t modified_ns = 0;  // since 1970, like the next
  std::int64_t changed_ns = 0;
  std::uint64_t inode = 0;
  std::string target;  // of a symbolic link

  // Whether this has what a copy of `original` would have, without a look at the content.
  bool seems_copy_of(const FileEntry& original) const;

  static auto fields(auto& self) {
    return std::tie(self.path, self.kind, self.mode, self.size, self.modified_ns, self.changed_ns,
                    self.inode, self.target);
  }
};

// Its kind is `none` if there is no such file.
FileEntry entry_at(const std::string& path, bool follows_link = false);

// Visits `top` and, wherever `visit` returns true for a folder, what that holds, by name. It
// follows no symbolic link, and passes over pipes, sockets and devices.
void walk_tree(const FileEntry& top, const std::function<bool(const FileEntry&)>& visit);

// Whether a link stands for a place elsewhere, unlike one such as latest -> step100.
bool leads_away(const FileEntry& link);

// A new name for a file of Platoon's own, which listings pass over.
std::string partial_name();

// Whether a path's part is the pattern's, or fits it as in a shell.
bool fits_pattern(const std::string& pattern, const std::string& name);

// What `pattern` names within `folder`, with all below it, by paths relative to `folder`. A link is
// followed only if the pattern spells it out, or matches it and it leads away.
std::vector<FileEntry> list_matches(const std::string& folder, const std::string& pattern);

// Calls back with each piece of a file's content.
using Content = std::function<void(const TakeBytes&)>;

// Makes what `entry` describes at `path`, which must be new unless it is a folder's. A file gets
// its time last, so one that has it is whole.
void create_entry(const std::string& path, const FileEntry& entry, const Content& content);

// The same, with any folders that are missing, and in one step in place of a file or link.
void replace_entry(const std::string& path, const FileEntry& entry, const Content& content);

}  // namespace platoon::link
