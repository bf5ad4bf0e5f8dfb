#pragma once

// Decides what becomes of the files that several hosts have under one name. It does no I/O.
//
// The lowest rank's takes the name at home, unless the file there is newer. Any other that differs
// is kept beside it. A host may also hold a copy that Platoon has brought it, and that must not
// displace what a higher rank has written since. So the files that the attempt has written go
// first.

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "link/files/file_tree.hpp"

namespace platoon::launcher {

struct HostFile {
  enum class Age {
    settled,  // an earlier merge has dealt with it
    old,
    fresh,
  };

  std::size_t source = 0;
  link::FileEntry entry;
  Age age = Age::fresh;
  std::int64_t written_ns = 0;  // by the launcher's clock
  link::FileEntry beside;       // at home, where it would be kept beside the name
  bool is_home = false;         // through a shared folder
};

// Each file is given by its place in the list.
struct Merge {
  std::vector<std::size_t> beside;  // these are to be copied first
  std::optional<std::size_t> named;
  bool is_home_newer = false;
};

// The hash of a host's file, or for null of the one at home. Empty if it cannot be read.
using HashOf = std::function<std::string(const HostFile*)>;

// `files` are in rank order. Folders among them are not copied, but keep the name.
Merge merge_files(const std::vector<HostFile>& files, const link::FileEntry& home,
                  const HashOf& hash_of);

}  // namespace platoon::launcher
