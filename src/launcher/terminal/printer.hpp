#pragma once

// Writes a job's output to the user's standard output and error, with labels, colours and progress
// bars. It blocks when the reader is slow.

#include <chrono>
#include <cstdint>
#include <ctime>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "launcher/terminal/bar_rows.hpp"
#include "launcher/terminal/footer.hpp"
#include "launcher/terminal/line_splitter.hpp"
#include "launcher/terminal/protocol.hpp"

namespace platoon::launcher {

class Printer {
 public:
  explicit Printer(bool raises_sigpipe);

  void show(const Say& say);
  void show(const OpenStream& open);
  void show(const Output& output);
  void show(const ShowUnfinished& unfinished);
  void show(const EndLine& end);
  void show(const StatusLine& line);
  void show(const ShowTimes&) { shows_times_ = true; }
  // Prints whole lines for a program to read, unchanged, on standard output.
  void print_data(std::string_view lines);
  // Puts this time before the stream's next lines, or dashes if there is none.
  void set_time(std::uint32_t stream, std::optional<std::time_t> time);

  // Draws the progress bars and the status line on a terminal. Printing erases them, so call this
  // before each wait. Returns in how many milliseconds to call it again, or -1.
  int draw_footer();
  void erase_footer() { footer_.erase(); }
  // Call this with the user's input, whose echo may have ended a prompt's line.
  void note_input(std::string_view input);
  std::uint32_t unused_stream() const {
    return streams_.empty() ? 0 : streams_.rbegin()->first + 1;
  }
  bool has_lost_output() const { return !broken_.empty(); }

 private:
  struct PrintedStream {
    int fd;
    std::string label;  // with its colour, and the space after it
    LineSplitter lines;
    std::optional<BarRows> rows;  // on a terminal
  };

  void print_lines(PrintedStream& stream, std::uint32_t id, std::string_view bytes);
  void print(int fd, std::string_view lines, std::int64_t writer);
  void end_open_line();
  void displace_prompt();
  void restore_prompt();
  bool pipe_may_reach_screen() const;
  void write(int fd, std::string_view bytes);

  bool raises_sigpipe_;
  bool shows_times_ = false;
  Footer footer_;
  std::string status_;
  std::map<std::string, std::size_t> colours_;  // by host
  std::map<std::uint32_t, PrintedStream> streams_;
  std::set<std::uint32_t> streams_with_bars_;
  std::size_t held_bytes_ = 0;  // in the unfinished lines of all streams
  std::set<int> broken_;
  // A printed line with no newline yet: a prompt, or a bar in a pipe. Its writer may continue it,
  // and any other writer first ends it.
  struct OpenLine {
    int fd = -1;
    std::int64_t writer = 0;
    std::string prompt;  // the start of the line; empty for a bar
  } open_line_;
  // A prompt that other lines have interrupted on a screen. It is printed again below them.
  OpenLine displaced_;
  bool output_is_piped_;
  std::chrono::steady_clock::time_point piped_at_;
};

}  // namespace platoon::launcher
