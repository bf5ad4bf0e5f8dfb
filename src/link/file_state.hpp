#pragma once

// What launcher and agent tell each other of a file, in order to compare their copies of it.

#include <sys/stat.h>

#include <cstdint>
#include <string>
#include <tuple>

namespace platoon::link {

struct FileState {
  enum class Kind : std::uint8_t { none, regular, symlink, folder, other };

  Kind kind = Kind::none;  // also `none` if the path cannot be searched
  bool is_executable = false;
  std::int64_t size = 0;
  std::int64_t modified_ns = 0;  // since 1970
  std::uint64_t digest = 0;      // 0 unless it was asked for

  bool operator==(const FileState&) const = default;
  static auto fields(auto& self) {
    return std::tie(self.kind, self.is_executable, self.size, self.modified_ns, self.digest);
  }
};

FileState::Kind kind_of_mode(mode_t mode);

// Times are in nanoseconds since 1970.
std::int64_t nanoseconds_of(const timespec& time);
std::int64_t unix_ns();
// The copy's file system, or an old rsync, may have dropped the last digits.
bool is_copied_time(std::int64_t copy_ns, std::int64_t original_ns);

// Of a larger file, a digest covers only the size and this many bytes, spread from end to end.
inline constexpr std::int64_t kDigestedBytes = std::int64_t{1} << 20;

// This follows no symbolic link at the end of `path`.
FileState state_of_file(const std::string& path);

// A hash of a regular file's content; 0 if it cannot be read. It tells versions apart, and is no
// protection against forgery.
std::uint64_t digest_of_file(const std::string& path);

// As `state_of_file`, with the digest of the content, or of a symbolic link's target path.
FileState state_with_digest(const std::string& path);

}  // namespace platoon::link
