#pragma once

// The log file of one output stream. Bytes that a full disk rejects are counted, and the gap is
// marked in the file once there is room again.

#include <cstdint>
#include <string>
#include <string_view>

#include "base/fd.hpp"

namespace platoon::launcher {

class OutputLog {
 public:
  // Makes the file if it can, and never opens one that exists.
  explicit OutputLog(std::string path);

  // Holds no descriptor from now on, and opens the file for each write.
  void close_between_writes();
  void write(std::string_view bytes);

  const std::string& path() const { return path_; }
  // What first went wrong; empty if nothing has.
  const std::string& problem() const { return problem_; }
  std::uint64_t lost_bytes() const { return lost_bytes_; }

 private:
  // Returns how much it could write.
  std::size_t append(std::string_view bytes);

  std::string path_;
  Fd file_;
  bool is_reopened_ = false;
  std::string problem_;
  std::uint64_t lost_bytes_ = 0;
  std::uint64_t unmarked_gap_ = 0;
};

}  // namespace platoon::launcher
