#pragma once

#include <string>

namespace platoon::agent {

// A private folder in /dev/shm, for files that a process which is killed would leave in memory.
class ScratchFolder {
 public:
  // How the names of this process's folders start. A child that is forked after the first call has
  // the same, so that its parent can clean up after it.
  static const std::string& prefix();
  static void remove_all();

  // Throws std::system_error.
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace platoon::agent
