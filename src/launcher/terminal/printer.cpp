#include "launcher/terminal/printer.hpp"

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace platoon::launcher {
namespace {

constexpr std::size_t kMaxHeldBytes = std::size_t{16} << 20;
constexpr std::size_t kLongestPrompt = 256;
constexpr std::int64_t kPlatoonItself = -1;
// How long a pipeline's next program, such as tee, is assumed to take to print what it has read.
constexpr std::chrono::milliseconds kPipeLag{20};
// There is no red, which would look like an error.
constexpr const char* kHostColours[] = {"36", "33", "35", "32", "34", "96", "93", "95", "92", "94"};

bool is_pipe(int fd) {
  struct stat status {};
  return ::fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode);
}

std::time_t seconds_now() {
  return std::chrono::system_clock::to_time_t(std::chrono::system_clock::now());
}

// In local time, with the space that follows it.
std::string time_column(std::optional<std::time_t> time) {
  std::tm parts{};
  if (!time || ::localtime_r(&*time, &parts) == nullptr) return "---------- --:--:-- ";
  char text[32];
  return {text, std::strftime(text, sizeof text, "%F %T ", &parts)};
}

}  // namespace

Printer::Printer(bool raises_sigpipe)
    : raises_sigpipe_(raises_sigpipe), output_is_piped_(is_pipe(STDOUT_FILENO)) {}

// The text may come from the log of a job, which anyone could have written.
void Printer::show(const Say& say) {
  std::string text = printable_lines(say.text);
  if (shows_times_) text = LineSplitter(time_column(seconds_now())).feed(text);
  print(STDERR_FILENO, text, kPlatoonItself);
}

void Printer::print_data(std::string_view lines) { print(STDOUT_FILENO, lines, kPlatoonItself); }

void Printer::set_time(std::uint32_t stream, std::optional<std::time_t> time) {
  PrintedStream& printed = streams_.at(stream);
  printed.lines.set_prefix(time_column(time) + printed.label);
}

void Printer::show(const OpenStream& open) {
  std::string prefix = printable_lines(open.label);
  if (!prefix.empty() && takes_colour(open.fd)) {
    const std::size_t colour = colours_.emplace(open.host, colours_.size()).first->second;
    prefix = coloured(prefix, kHostColours[colour % std::size(kHostColours)]);
  }
  if (!prefix.empty()) prefix += ' ';
  PrintedStream stream{open.fd, prefix, LineSplitter(prefix)};
  if (is_screen(open.fd)) stream.rows.emplace();
  streams_.insert_or_assign(open.stream, std::move(stream));
}

void Printer::show(const Output& output) {
  if (shows_times_) set_time(output.stream, seconds_now());
  PrintedStream& stream = streams_.at(output.stream);
  if (!stream.rows) return print_lines(stream, output.stream, output.bytes);
  print_lines(stream, output.stream, stream.rows->feed(output.bytes));
  if (stream.rows->bars().empty()) {
    streams_with_bars_.erase(output.stream);
  } else {
    streams_with_bars_.insert(output.stream);
  }
}

void Printer::show(const ShowUnfinished& unfinished) {
  PrintedStream& stream = streams_.at(unfinished.stream);
  if (stream.rows) print_lines(stream, unfinished.stream, stream.rows->take_unfinished());
  held_bytes_ -= stream.lines.held_bytes();
  print(stream.fd, stream.lines.take_unfinished(), unfinished.stream);
  held_bytes_ += stream.lines.held_bytes();
}

void Printer::show(const EndLine& end) {
  PrintedStream& stream = streams_.at(end.stream);
  if (stream.rows) print_lines(stream, end.stream, stream.rows->finish());
  streams_with_bars_.erase(end.stream);
  held_bytes_ -= stream.lines.held_bytes();
  print(stream.fd, stream.lines.finish(), end.stream);
  if (displaced_.writer == end.stream) restore_prompt();
  if (open_line_.writer == end.stream) end_open_line();
}

void Printer::show(const StatusLine& line) {
  if (is_screen(STDERR_FILENO)) status_ = printable_lines(line.text);
}

int Printer::draw_footer() {
  restore_prompt();
  if (open_line_.fd >= 0 && is_screen(open_line_.fd)) return -1;
  std::vector<std::string> rows;
  if (!status_.empty()) rows = split(status_, '\n');
  for (const std::uint32_t id : streams_with_bars_) {
    const PrintedStream& stream = streams_.at(id);
    if (!stream.rows) continue;
    for (const std::string_view bar : stream.rows->bars()) {
      rows.push_back(stream.lines.prefix() + std::string(bar));
      if (bar.find('\033') != std::string_view::npos) rows.back() += kPlain;
    }
  }
  if (!rows.empty() && pipe_may_reach_screen()) return kPipeLag.count();
  footer_.draw(std::move(rows));
  return -1;
}

// Whether the next program of a pipeline may be about to print, which would overwrite the footer.
bool Printer::pipe_may_reach_screen() const {
  int unread = 0;
  return output_is_piped_ && (std::chrono::steady_clock::now() < piped_at_ + kPipeLag ||
                              (::ioctl(STDOUT_FILENO, FIONREAD, &unread) == 0 && unread > 0));
}

void Printer::note_input(std::string_view input) {
  if (input.ends_with('\n') && ::isatty(STDIN_FILENO) != 0 && ::isatty(open_line_.fd) != 0) {
    open_line_ = {};
  }
}

void Printer::print_lines(PrintedStream& stream, std::uint32_t id, std::string_view bytes) {
  LineSplitter& lines = stream.lines;
  held_bytes_ -= lines.held_bytes();
  print(stream.fd, lines.feed(bytes), id);
  print(stream.fd, lines.preview(), id);
  if (held_bytes_ + lines.held_bytes() > kMaxHeldBytes) print(stream.fd, lines.break_line(), id);
  held_bytes_ += lines.held_bytes();
}

void Printer::print(int fd, std::string_view lines, std::int64_t writer) {
  if (!lines.empty() && displaced_.writer == writer) restore_prompt();
  const bool goes_on = open_line_.fd >= 0 && open_line_.writer == writer;
  // Another writer's output has already ended the line that this newline would end.
  if (!goes_on && lines.starts_with('\n')) lines.remove_prefix(1);
  if (lines.empty()) return;
  footer_.erase();
  if (!goes_on) displace_prompt();
  std::string prompt = std::exchange(open_line_, {}).prompt;
  if (!prompt.empty() && writer != kPlatoonItself) {
    const std::string& prefix = streams_.at(writer).lines.prefix();
    if (lines.starts_with(prefix)) lines.remove_prefix(prefix.size());
  }
  if (lines.find('\n') != std::string_view::npos) prompt.clear();
  prompt += lines.substr(lines.rfind('\n') + 1, kLongestPrompt - prompt.size());
  if (!lines.ends_with('\n')) open_line_ = {fd, writer, lines.ends_with('\r') ? "" : prompt};
  write(fd, lines);
}

// The prompt is not erased, since only the screen shows what has been typed behind it.
void Printer::displace_prompt() {
  const std::size_t size = open_line_.prompt.size();
  if (size > 0 && size < kLongestPrompt && is_screen(open_line_.fd)) displaced_ = open_line_;
  end_open_line();
}

void Printer::restore_prompt() {
  if (displaced_.fd < 0) return;
  footer_.erase();
  end_open_line();
  open_line_ = std::exchange(displaced_, {});
  write(open_line_.fd, open_line_.prompt);
}

void Printer::end_open_line() {
  if (open_line_.fd >= 0) write(open_line_.fd, "\n");
  open_line_ = {};
}

void Printer::write(int fd, std::string_view bytes) {
  if (fd == STDOUT_FILENO && output_is_piped_) piped_at_ = std::chrono::steady_clock::now();
  if (broken_.contains(fd) || write_all(fd, bytes)) return;
  broken_.insert(fd);
  if (errno == EPIPE && raises_sigpipe_) {
    // The kernel raised SIGPIPE for this thread alone, where the signal thread cannot see it.
    ::kill(::getpid(), SIGPIPE);
  } else if (fd == STDOUT_FILENO) {
    write_all(STDERR_FILENO, std::string("platoon: warning: cannot write to standard output: ") +
                                 std::strerror(errno) + "; the rest is in the logs alone\n");
  }
}

}  // namespace platoon::launcher
