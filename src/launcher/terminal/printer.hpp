#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "launcher/terminal/bar_rows.hpp"
#include "launcher/terminal/footer.hpp"
#include "launcher/terminal/line_splitter.hpp"
#include "launcher/terminal/protocol.hpp"

namespace platoon::launcher {

// Writes a job's output to the user's standard output and error. It blocks while they do.
class Printer {
 public:
  explicit Printer(bool raises_sigpipe);

  void show(const Say& say);
  void show(const OpenStream& open);
  void show(const Output& output);
  void show(const ShowUnfinished& unfinished);
  void show(const EndLine& end);
  void show(const StatusLine& line);

  // Puts the progress bars and the status line on a terminal. Printing takes them off, so call it
  // before each wait. Returns in how many milliseconds to call it again, or -1.
  int draw_footer();
  void erase_footer() { footer_.erase(); }
  // A terminal has echoed this, and may thus have ended a prompt's line.
  void note_input(std::string_view input);
  bool has_lost_output() const { return !broken_.empty(); }

 private:
  struct Stream {
    int fd;
    LineSplitter lines;
    std::optional<BarRows> rows;  // on a terminal
  };

  void print_lines(Stream& stream, std::uint32_t id, std::string_view bytes);
  void print(int fd, std::string_view lines, std::int64_t writer);
  void end_open_line();
  void make_way();
  void restore_prompt();
  bool pipe_may_reach_screen() const;
  void write(int fd, std::string_view bytes);

  bool raises_sigpipe_;
  Footer footer_;
  std::string status_;
  std::map<std::string, std::size_t> colours_;  // by host
  std::map<std::uint32_t, Stream> streams_;
  std::set<std::uint32_t> streams_with_bars_;
  std::size_t held_bytes_ = 0;  // in the unfinished lines of all streams
  std::set<int> broken_;
  // A bar in a pipe, or a prompt. Its writer may go on with it, and anyone else first ends it.
  struct OpenLine {
    int fd = -1;
    std::int64_t writer = 0;
    std::string prompt;  // its start; empty for a bar
  } open_line_;
  // On a screen, a prompt makes way for others' lines and comes back below them.
  OpenLine displaced_;
  bool output_is_piped_;
  std::chrono::steady_clock::time_point piped_at_;
};

}  // namespace platoon::launcher
