#pragma once

// Decides whether --sync may replace a host's file.
//
// Times alone cannot tell: an older file that the user has restored must arrive, and clocks differ.
// So the launcher remembers the size and time that each of its files had at earlier launches. rsync
// preserves both, so a host's file that has them is a copy, and holds no work of the host's.

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "link/file_state.hpp"

namespace platoon::launcher {

struct FileVersion {
  std::int64_t size = 0;
  std::int64_t modified_ns = 0;
  std::int64_t listed_ns = 0;  // when a launch first found this version
  static auto fields(auto& self) { return std::tie(self.size, self.modified_ns, self.listed_ns); }
};

// A file, symbolic link or folder of the launcher's.
struct ListedFile {
  std::string path;  // relative to the launcher's folder
  link::FileState state;
  std::vector<FileVersion> versions;  // the present one is last; a folder has none
};

using link::unix_ns;

// How far a host's clock is ahead of the launcher's, from a reading that has just come. The two are
// taken to be as close as the time of the round trip allows.
std::int64_t clock_lead_ns(std::int64_t read_ns, std::int64_t asked_ns);

// Fills in each file's `versions` from the file `history`, and brings that up to date.
void recall_versions(std::vector<ListedFile>& files, const std::string& history);

enum class HostCopy { current, outdated, newer };

// `host_ahead_ns` is how far the host's clock is ahead of the launcher's.
HostCopy judge_host_copy(const ListedFile& file, const link::FileState& there,
                         std::int64_t host_ahead_ns);

}  // namespace platoon::launcher
