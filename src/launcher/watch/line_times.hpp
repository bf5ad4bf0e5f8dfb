#pragma once

// times.txt: when each part of an attempt's logs was printed. docs/report.md gives the format.
//
// A mark says that a log's bytes from an offset up to the next mark came within one second. It is
// written before those bytes, so a reader that has seen them finds it. It has a hash of the first
// of them, so a log that has been replaced or edited gets no time rather than a wrong one.

#include <cstdint>
#include <ctime>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "launcher/watch/growing_file.hpp"

namespace platoon::launcher {

inline constexpr const char* kTimesFile = "times.txt";

// "3.out" or "controller.err".
std::string stream_key(std::optional<int> rank, int fd);

struct TimeMark {
  std::int64_t count = 0;  // of the stream's earlier marks; a jump voids the time of the one before
  std::time_t time = 0;
  std::int64_t offset = 0;
  std::uint8_t hashed_bytes = 0;
  std::uint32_t hash = 0;
};

// The mark for `bytes`, which are about to be written at `offset`.
TimeMark mark_of(std::int64_t count, std::time_t time, std::int64_t offset, std::string_view bytes);
// With its newline.
std::string to_line(const std::string& stream, const TimeMark& mark);

namespace watch {

class LineTimes {
 public:
  using TakePart = std::function<void(std::optional<std::time_t> time, std::string_view bytes)>;

  // Marks are kept only for the streams that were added, and for their bytes from `offset` on.
  void add(const std::string& stream, std::int64_t offset);
  // Reads the new marks in the file at `path`. Throws std::system_error.
  void catch_up(const std::string& path);
  // Passes on `bytes`, which are at `offset` in the file `log`, in parts that have one time each.
  void split(const std::string& stream, const std::string& log, std::int64_t offset,
             std::string_view bytes, const TakePart& take);

 private:
  struct StreamMarks {
    std::deque<TimeMark> marks;  // by offset
    std::int64_t read_to = 0;
  };

  void take_line(std::string_view line);

  GrowingFile file_{""};
  std::string unfinished_line_;
  std::map<std::string, StreamMarks> streams_;
};

}  // namespace watch
}  // namespace platoon::launcher
