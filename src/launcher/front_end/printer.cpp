#include "launcher/front_end/printer.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/fd.hpp"

namespace platoon::launcher {
namespace {

constexpr std::size_t kMaxHeldBytes = std::size_t{16} << 20;
constexpr std::int64_t kPlatoonItself = -1;
// Red would look like an error.
constexpr const char* kHostColours[] = {"36", "33", "35", "32", "34", "96", "93", "95", "92", "94"};

}  // namespace

void Printer::show(const Say& say) { print(STDERR_FILENO, say.text, kPlatoonItself); }

void Printer::show(const OpenStream& open) {
  std::string prefix = open.label;
  if (!prefix.empty() && takes_colour(open.fd)) {
    const std::size_t colour = colours_.emplace(open.host, colours_.size()).first->second;
    prefix = coloured(prefix, kHostColours[colour % std::size(kHostColours)]);
  }
  Stream stream{open.fd, LineSplitter(prefix.empty() ? "" : prefix + " ")};
  if (is_screen(open.fd)) stream.rows.emplace();
  streams_.insert_or_assign(open.stream, std::move(stream));
}

void Printer::show(const Output& output) {
  Stream& stream = streams_.at(output.stream);
  if (!stream.rows) return print_lines(stream, output.stream, output.bytes);
  print_lines(stream, output.stream, stream.rows->feed(output.bytes));
  if (stream.rows->bars().empty()) {
    streams_with_bars_.erase(output.stream);
  } else {
    streams_with_bars_.insert(output.stream);
  }
}

void Printer::show(const ShowUnfinished& unfinished) {
  Stream& stream = streams_.at(unfinished.stream);
  if (stream.rows) print_lines(stream, unfinished.stream, stream.rows->take_unfinished());
  held_bytes_ -= stream.lines.held_bytes();
  print(stream.fd, stream.lines.take_unfinished(), unfinished.stream);
  held_bytes_ += stream.lines.held_bytes();
}

void Printer::show(const EndLine& end) {
  Stream& stream = streams_.at(end.stream);
  if (stream.rows) print_lines(stream, end.stream, stream.rows->finish());
  streams_with_bars_.erase(end.stream);
  held_bytes_ -= stream.lines.held_bytes();
  print(stream.fd, stream.lines.finish(), end.stream);
  if (open_line_.writer == end.stream) end_open_line();
}

void Printer::show(const StatusLine& line) {
  if (is_screen(STDERR_FILENO)) status_ = line.text;
}

void Printer::draw_footer() {
  if (open_line_.fd >= 0 && is_screen(open_line_.fd)) return;
  std::vector<std::string> rows;
  if (!status_.empty()) rows.push_back(status_);
  for (const std::uint32_t id : streams_with_bars_) {
    const Stream& stream = streams_.at(id);
    if (!stream.rows) continue;
    for (const std::string_view bar : stream.rows->bars()) {
      rows.push_back(stream.lines.prefix() + std::string(bar));
      if (bar.find('\033') != std::string_view::npos) rows.back() += kPlain;
    }
  }
  footer_.draw(std::move(rows));
}

void Printer::note_input(std::string_view input) {
  if (input.ends_with('\n') && ::isatty(STDIN_FILENO) != 0 && ::isatty(open_line_.fd) != 0) {
    open_line_ = {};
  }
}

void Printer::print_lines(Stream& stream, std::uint32_t id, std::string_view bytes) {
  LineSplitter& lines = stream.lines;
  held_bytes_ -= lines.held_bytes();
  print(stream.fd, lines.feed(bytes), id);
  print(stream.fd, lines.preview(), id);
  if (held_bytes_ + lines.held_bytes() > kMaxHeldBytes) print(stream.fd, lines.break_line(), id);
  held_bytes_ += lines.held_bytes();
}

void Printer::print(int fd, std::string_view lines, std::int64_t writer) {
  const bool goes_on = open_line_.fd >= 0 && open_line_.writer == writer;
  // Another's output has ended that line already.
  if (!goes_on && lines.starts_with('\n')) lines.remove_prefix(1);
  if (lines.empty()) return;
  footer_.erase();
  if (!goes_on) end_open_line();
  if (open_line_.is_prompt && writer != kPlatoonItself) {
    const std::string& prefix = streams_.at(writer).lines.prefix();
    if (lines.starts_with(prefix)) lines.remove_prefix(prefix.size());
  }
  open_line_ = {};
  if (!lines.ends_with('\n')) open_line_ = {fd, writer, !lines.ends_with('\r')};
  write(fd, lines);
}

void Printer::end_open_line() {
  if (open_line_.fd >= 0) write(open_line_.fd, "\n");
  open_line_ = {};
}

void Printer::write(int fd, std::string_view bytes) {
  if (broken_.contains(fd) || write_all(fd, bytes)) return;
  broken_.insert(fd);
  if (errno == EPIPE && raises_sigpipe_) {
    // The kernel raised it for this thread alone.
    ::kill(::getpid(), SIGPIPE);
  } else if (fd == STDOUT_FILENO) {
    write_all(STDERR_FILENO, std::string("platoon: warning: cannot write to standard output: ") +
                                 std::strerror(errno) + "; the rest is in the logs alone\n");
  }
}

}  // namespace platoon::launcher
