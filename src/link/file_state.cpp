#include "link/file_state.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <filesystem>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace platoon::link {
namespace {

constexpr std::int64_t kDigestPieces = 16;
constexpr std::int64_t kDigestPieceBytes = kDigestedBytes / kDigestPieces;

constexpr std::int64_t kNsInSecond = 1'000'000'000;

}  // namespace

FileState::Kind kind_of_mode(mode_t mode) {
  if (S_ISREG(mode)) return FileState::Kind::regular;
  if (S_ISLNK(mode)) return FileState::Kind::symlink;
  return S_ISDIR(mode) ? FileState::Kind::folder : FileState::Kind::other;
}

std::int64_t nanoseconds_of(const timespec& time) {
  // The count would overflow in the year 2262.
  return std::clamp<std::int64_t>(time.tv_sec, 0, 4'500'000'000) * kNsInSecond + time.tv_nsec;
}

std::int64_t unix_ns() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::nanoseconds>(now).count();
}

bool is_copied_time(std::int64_t copy_ns, std::int64_t original_ns) {
  std::int64_t unit = 1;
  while (unit < kNsInSecond && copy_ns % (unit * 10) == 0) unit *= 10;
  return copy_ns == original_ns / unit * unit;
}

FileState state_of_file(const std::string& path) {
  struct stat info {};
  if (::lstat(path.c_str(), &info) != 0) return {};
  return {.kind = kind_of_mode(info.st_mode),
          .is_executable = (info.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)) != 0,
          .size = info.st_size,
          .modified_ns = nanoseconds_of(info.st_mtim)};
}

std::uint64_t digest_of_file(const std::string& path) {
  // Opening a pipe or a device could block, or disturb its user.
  struct stat info {};
  if (::stat(path.c_str(), &info) != 0 || !S_ISREG(info.st_mode)) return 0;
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return 0;
  const std::int64_t size = info.st_size;
  const std::int64_t skipped = std::max<std::int64_t>(size - kDigestedBytes, 0);
  std::uint64_t hash = fnv_hash(std::to_string(size));
  char buffer[kDigestPieceBytes];
  for (std::int64_t piece = 0; piece < kDigestPieces; ++piece) {
    const std::int64_t at = piece * kDigestPieceBytes + skipped * piece / (kDigestPieces - 1);
    if (at >= size) break;
    const ssize_t count = ::pread(file.get(), buffer, sizeof buffer, at);
    if (count < 0) return 0;
    hash = fnv_hash({buffer, static_cast<std::size_t>(count)}, hash);
  }
  return hash;
}

FileState state_with_digest(const std::string& path) {
  FileState state = state_of_file(path);
  std::error_code ignored;
  state.digest = state.kind == FileState::Kind::symlink
                     ? fnv_hash(std::filesystem::read_symlink(path, ignored).native())
                     : digest_of_file(path);
  return state;
}

}  // namespace platoon::link
