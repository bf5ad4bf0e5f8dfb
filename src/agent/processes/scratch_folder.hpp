#pragma once

// A private folder in /dev/shm that is removed even if the agent is killed. It holds files that
// killed workers would otherwise leave in memory.

#include <string>

namespace platoon::agent {

class ScratchFolder {
 public:
  // The start of the path of each of this process's folders. A child forked after the first call
  // has the same prefix, so that its parent can clean up after it.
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
