#include "launcher/watch/growing_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/fd.hpp"

namespace platoon::launcher::watch {
namespace {

constexpr std::int64_t kPieceBytes = 65536;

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
  offset_ = log.size();
  char after = '\0';  // the byte that follows; none at the end, where an ending starts no line
  while (offset_ > 0 && lines > 0) {
    const std::int64_t from = std::max<std::int64_t>(0, offset_ - kPieceBytes);
    const std::string bytes = log.piece(from, offset_);
    for (std::int64_t i = std::ssize(bytes) - 1; i >= 0; after = bytes[i--]) {
      const bool ends_line = bytes[i] == '\n' ? after != '\r' : bytes[i] == '\r' && after != '\n';
      if (!ends_line || after == '\0' || --lines > 0) continue;
      // The '\r' stays, since it marks what follows as a bar.
      offset_ = from + i + (bytes[i] == '\n' ? 1 : 0);
      return;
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
