#pragma once

// What launcher and agent say of a job's snapshot. Before Prepare, the launcher asks OpenCopy. If
// the host lacks the snapshot's file, it sends that in pieces and asks again. CloseCopy comes last.

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "base/environment.hpp"

namespace platoon::link {

// A line of a .gitignore. Here and below, a path within the project has no slash at either end, and
// that of its top is empty.
struct IgnoreRule {
  std::string folder;
  std::string pattern;
  static auto fields(auto& self) { return std::tie(self.folder, self.pattern); }
};

// A snapshot, and how it belongs to its project. Submissions store this, so a change raises their
// version.
struct ProjectSnapshot {
  std::string digest;        // of the files, which are all that equal snapshots share
  std::string project;       // on the launcher's host
  std::string host_project;  // on the workers' hosts; it may start with ~
  std::string subfolder;     // where the workers start
  std::vector<IgnoreRule> rules;
  std::vector<std::string> left_out;  // the paths that it lacks although `rules` do not say so
  static auto fields(auto& self) {
    return std::tie(self.digest, self.project, self.host_project, self.subfolder, self.rules,
                    self.left_out);
  }
};

struct CopyOpened {
  std::string folder;  // empty: the host lacks the snapshot's file, and awaits its pieces
  static auto fields(auto& self) { return std::tie(self.folder); }
};

// Makes the job's private copy unless it exists. A Prepare that follows is redirected into it.
struct OpenCopy {
  using Reply = CopyOpened;
  ProjectSnapshot snapshot;
  std::string name;
  Environment environment;  // the variables that say where the user's folders are
  static auto fields(auto& self) { return std::tie(self.snapshot, self.name, self.environment); }
};

struct PieceStored {};

struct StoreSnapshotPiece {
  using Reply = PieceStored;
  std::string bytes;  // empty: the file is whole
  static auto fields(auto& self) { return std::tie(self.bytes); }
};

struct CopyClosed {
  bool is_in_use = false;  // by another agent, which will examine it; all below is then empty
  std::uint32_t written = 0;
  std::vector<std::string> first_written;
  std::vector<std::string> moved;  // ignored folders that have gone to the real project
  // Ignored paths of the real project that have changed meanwhile, where that may surprise the
  // user.
  std::vector<std::string> changed;
  static auto fields(auto& self) {
    return std::tie(self.is_in_use, self.written, self.first_written, self.moved, self.changed);
  }
};

// Finds what the job has written in its copy. The copy is kept only if there is something.
struct CloseCopy {
  using Reply = CopyClosed;
  bool may_be_shared = false;  // other hosts may have written, so cached attributes will not do
  static auto fields(auto& self) { return std::tie(self.may_be_shared); }
};

}  // namespace platoon::link
