#pragma once

// Which code a job runs. It is fixed by the first launch, and a rerun takes it from the stored
// submission, so a change here raises that one's version.

#include <optional>
#include <string>
#include <tuple>

#include "link/snapshot.hpp"

namespace platoon::launcher {

struct GitState {
  std::string commit;  // empty before the repository's first
  bool is_dirty = false;
  static auto fields(auto& self) { return std::tie(self.commit, self.is_dirty); }
};

struct ControllerProgram {
  std::string file;
  std::string folder;
  static auto fields(auto& self) { return std::tie(self.file, self.folder); }
};

struct JobCode {
  std::optional<GitState> git;
  std::optional<link::ProjectSnapshot> snapshot;
  // These two belong to the snapshot.
  std::string copy;  // the name of the private copy; a sweep's run adds its number
  std::optional<ControllerProgram> controller;

  static auto fields(auto& self) {
    return std::tie(self.git, self.snapshot, self.copy, self.controller);
  }
};

}  // namespace platoon::launcher
