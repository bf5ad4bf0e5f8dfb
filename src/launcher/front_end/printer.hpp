#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "launcher/front_end/line_splitter.hpp"
#include "launcher/front_end/protocol.hpp"

namespace platoon::launcher {

// Writes to the user's standard output and error, in the front end. It blocks while they do.
class Printer {
 public:
  // Answers go to the socket `job`.
  Printer(int job, bool raises_sigpipe) : job_(job), raises_sigpipe_(raises_sigpipe) {}

  void show(const ToFrontEnd& message);

 private:
  struct Stream {
    int fd;
    LineSplitter lines;
  };

  void on(const Say& say);
  void on(const OpenStream& open);
  void on(const Output& output);
  void on(const EndLine& end);
  void on(const StatusLine& line) { terminal_.show(line); }
  void on(const Question& question);
  void print(int fd, std::string_view lines, std::int64_t writer);
  void write(int fd, std::string_view bytes);

  int job_;
  bool raises_sigpipe_;
  Terminal terminal_;
  std::map<std::uint32_t, Stream> streams_;
  std::size_t held_bytes_ = 0;  // in the unfinished lines of all streams
  std::set<int> broken_;
  // A line that ended in '\r' is its writer's to redraw, and is ended before anyone else's output.
  struct {
    int fd = -1;
    std::int64_t writer = 0;
  } open_line_;
};

}  // namespace platoon::launcher
