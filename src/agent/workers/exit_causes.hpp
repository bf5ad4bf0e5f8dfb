#pragma once

// Evidence of why a worker ended: the exception that it recorded, and whether its host had run out
// of memory.

#include <cstdint>
#include <map>
#include <string>

#include "base/environment.hpp"
#include "base/event_loop.hpp"
#include "link/observations.hpp"

namespace platoon::agent {

// The files to which PyTorch's @record writes a worker's exception. None exists unless a worker
// writes it, so a job that is killed leaves nothing behind.
class ErrorFiles {
 public:
  ErrorFiles() = default;
  ErrorFiles(const ErrorFiles&) = delete;
  ~ErrorFiles();

  // Sets TORCHELASTIC_ERROR_FILE, unless the worker's temporary folder cannot be written.
  void name_for(int rank, Environment& environment);
  // Reads the file and removes it.
  link::RecordedError take(int rank);

 private:
  std::map<int, std::string> paths_;
};

// Watches memory and /dev/shm, whose exhaustion kills a worker with no message.
class ResourceMonitor {
 public:
  explicit ResourceMonitor(EventLoop& loop);

  link::ExitContext read() const;

 private:
  void sample();

  // The kernel counts OOM kills since boot, so only a rise over the older sample counts as recent.
  std::uint64_t older_oom_kills_;
  std::uint64_t newer_oom_kills_;
  Timer timer_;
};

}  // namespace platoon::agent
