#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace platoon::launcher::watch {

// Reads a log as it grows. The file is opened afresh each time: that is what makes NFS look for
// news, and a job can have more logs than a process has descriptors. A missing file is empty.
class GrowingFile {
 public:
  explicit GrowingFile(std::string path) : path_(std::move(path)) {}

  // Skips all but the last `lines`. A bar is one line, however often it was drawn, but the search
  // for what came before it gives up after a few megabytes.
  void keep_last(int lines);
  // Passes on, in pieces, what the file holds now and has not been read. Returns whether there was
  // any. Throws std::system_error.
  bool read(const std::function<void(std::string_view)>& take);
  std::string read();

 private:
  std::string path_;
  std::int64_t offset_ = 0;
};

}  // namespace platoon::launcher::watch
