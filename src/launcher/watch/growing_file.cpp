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

struct OpenLog {
  const std::string& path;
  Fd file{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};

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
};

}  // namespace

void GrowingFile::keep_last(int lines) {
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
  const OpenLog log{path_};
  const std::int64_t size = log.size();
  const std::int64_t start = offset_;
  while (offset_ < size) {
    const std::string bytes = log.piece(offset_, std::min(size, offset_ + kPieceBytes));
    if (bytes.empty()) break;
    offset_ += std::ssize(bytes);
    take(bytes);
  }
  return offset_ > start;
}

std::string GrowingFile::read() {
  std::string all;
  read([&all](std::string_view bytes) { all += bytes; });
  return all;
}

}  // namespace platoon::launcher::watch
