#include "launcher/watch/growing_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/fd.hpp"
#include "launcher/terminal/bar_rows.hpp"

namespace platoon::launcher::watch {
namespace {

constexpr std::int64_t kPieceBytes = 65536;
constexpr std::int64_t kLongestBarBytes = 4 << 20;
constexpr std::int64_t kComparedBytes = 256;

struct OpenLog {
  const std::string& path;
  Fd file{::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)};

  std::int64_t size() const {
    if (!file && errno != ENOENT && errno != ESTALE) throw_errno("cannot read " + path);
    return file ? ::lseek(file.get(), 0, SEEK_END) : 0;
  }

  std::string piece(std::int64_t from, std::int64_t to) const {
    std::string bytes(to - from, '\0');
    const ssize_t count = ::pread(file.get(), bytes.data(), bytes.size(), from);
    if (count < 0) throw_errno("cannot read " + path);
    bytes.resize(count);
    return bytes;
  }

  std::string piece_before(std::int64_t offset) const {
    return file ? piece(std::max<std::int64_t>(0, offset - kComparedBytes), offset) : "";
  }

  // Passes on all from `offset` to the present end, and advances `offset`.
  void read_on(std::int64_t& offset, const std::function<void(std::string_view)>& take) const {
    for (const std::int64_t end = size(); offset < end;) {
      const std::string bytes = piece(offset, std::min(end, offset + kPieceBytes));
      if (bytes.empty()) break;
      offset += std::ssize(bytes);
      take(bytes);
    }
  }
};

}  // namespace

void GrowingFile::keep_last(int lines) {
  skip_to_last(lines);
  last_bytes_ = OpenLog{path_}.piece_before(offset_);
}

void GrowingFile::skip_to_last(int lines) {
  const OpenLog log{path_};
  const std::int64_t size = offset_ = log.size();
  std::int64_t line_end = size;
  bool moves_up = false;  // this line moves the cursor up, which undoes the newline before it
  while (offset_ > 0 && lines > 0) {
    const std::int64_t from = std::max<std::int64_t>(0, offset_ - kPieceBytes);
    const std::string bytes = log.piece(from, std::min(size, offset_ + std::ssize(kCursorUp)));
    for (std::int64_t i = std::min(offset_ - from, std::ssize(bytes)) - 1; i >= 0; --i) {
      offset_ = from + i;
      if (bytes[i] == '\r' && line_end - offset_ > kLongestBarBytes) return;
      if (bytes[i] == '\033') moves_up |= std::string_view(bytes).substr(i).starts_with(kCursorUp);
      if (bytes[i] != '\n' || std::exchange(moves_up, false) || offset_ + 1 == size) continue;
      line_end = offset_++;
      if (--lines == 0) return;
    }
    offset_ = from;
  }
}

bool GrowingFile::read(const std::function<void(std::string_view)>& take) {
  bool has_news = false;
  const auto take_and_remember = [&](std::string_view bytes) {
    has_news = true;
    last_bytes_ += bytes.substr(std::max<std::int64_t>(0, std::ssize(bytes) - kComparedBytes));
    last_bytes_.erase(0, std::max<std::int64_t>(0, std::ssize(last_bytes_) - kComparedBytes));
    take(bytes);
  };
  const OpenLog log{path_};
  const std::int64_t size = log.size();
  if (!log.file) return false;
  // NFS can show zeros for bytes that are still on their way, so those prove no change.
  const bool can_compare = last_bytes_.find('\0') == std::string::npos;
  if (size < offset_ || (can_compare && log.piece_before(offset_) != last_bytes_)) {
    // What was written between the last read and a rotation is in the file that logrotate made.
    const std::string rotated_path = path_ + ".1";
    const OpenLog rotated{rotated_path};
    if (rotated.file && rotated.piece_before(offset_) == last_bytes_) {
      reads_rotated_ = true;
      rotated.read_on(offset_, take_and_remember);
    }
    offset_ = 0;
    last_bytes_.clear();
  }
  reads_rotated_ = false;
  log.read_on(offset_, take_and_remember);
  return has_news;
}

std::string GrowingFile::read() {
  std::string all;
  read([&all](std::string_view bytes) { all += bytes; });
  return all;
}

}  // namespace platoon::launcher::watch
