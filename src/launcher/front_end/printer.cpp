#include "launcher/front_end/printer.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/fd.hpp"
#include "base/wire.hpp"
#include "link/frames.hpp"

namespace platoon::launcher {
namespace {

constexpr std::size_t kMaxHeldBytes = std::size_t{16} << 20;
constexpr std::int64_t kPlatoonItself = -1;

}  // namespace

void Printer::show(const ToFrontEnd& message) {
  std::visit([this](const auto& body) { on(body); }, message);
}

void Printer::on(const Say& say) { print(STDERR_FILENO, say.text, kPlatoonItself); }

void Printer::on(const OpenStream& open) {
  streams_.insert_or_assign(open.stream, Stream{open.fd, LineSplitter(open.prefix)});
}

void Printer::on(const Output& output) {
  auto& [fd, lines] = streams_.at(output.stream);
  held_bytes_ -= lines.held_bytes();
  print(fd, lines.feed(output.bytes), output.stream);
  print(fd, lines.preview(), output.stream);
  if (held_bytes_ + lines.held_bytes() > kMaxHeldBytes)
    print(fd, lines.break_line(), output.stream);
  held_bytes_ += lines.held_bytes();
}

void Printer::on(const EndLine& end) {
  auto& [fd, lines] = streams_.at(end.stream);
  held_bytes_ -= lines.held_bytes();
  print(fd, lines.finish(), end.stream);
}

void Printer::on(const Question& question) {
  const std::string frame = link::frame(wire::encode(ToJob{terminal_.ask(question, job_)}));
  ::send(job_, frame.data(), frame.size(), MSG_NOSIGNAL);
}

void Printer::print(int fd, std::string_view lines, std::int64_t writer) {
  const bool has_open_line = open_line_.fd >= 0 && open_line_.writer == writer;
  // Another's output has ended that line already.
  if (!has_open_line && lines.starts_with('\n')) lines.remove_prefix(1);
  if (lines.empty()) return;
  terminal_.clear_status();
  if (open_line_.fd >= 0 && !has_open_line) write(open_line_.fd, "\n");
  open_line_ = {lines.ends_with('\r') ? fd : -1, writer};
  write(fd, lines);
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
