#pragma once

#include <map>
#include <string>

#include "base/environment.hpp"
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

}  // namespace platoon::agent
