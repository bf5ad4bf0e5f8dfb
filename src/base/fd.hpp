#pragma once

// File descriptors, and the blocking calls on them: pipes, whole files and shared memory.

#include <sys/socket.h>

#include <cerrno>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

namespace platoon {

// Throws std::system_error for the current errno; `what` says what was being tried.
[[noreturn]] void throw_errno(const std::string& what);

// Whether the read or write that has just failed would have blocked, or was interrupted.
inline bool may_retry() { return errno == EAGAIN || errno == EINTR; }

// Owns a file descriptor. Every descriptor that Platoon makes is close-on-exec.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept;
  ~Fd() { close(); }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  void close();
  // For a new owner.
  int release() { return std::exchange(fd_, -1); }

 private:
  int fd_ = -1;
};

struct Pipe {
  Fd read;
  Fd write;
};

Pipe make_pipe();
std::pair<Fd, Fd> make_socket_pair(int type = SOCK_STREAM);
Fd duplicate(int fd);
void set_nonblocking(int fd);
// Closes every descriptor but the three standard streams.
void close_other_descriptors();

// Zero-filled memory with no name, which lives while a descriptor or a mapping of it does.
Fd make_shared_memory(std::size_t bytes);

// The same with `bytes` in it, to be read from the start like a file.
Fd memory_file_of(std::string_view bytes);

// Blocks until all is written, on a non-blocking descriptor too. False, with errno set, on error.
bool write_all(int fd, std::string_view bytes);

// Replaces the file at `path` in one step, by way of `draft`. With `is_durable`, a power cut leaves
// either file whole. Returns the new file, or none with errno set.
Fd write_and_rename(const std::string& draft, const std::string& path, std::string_view bytes,
                    mode_t mode = 0666, bool is_durable = false);

// Takes a lock of flock(2), and waits for it unless `operation` has LOCK_NB. Where the file system
// has no locks, everybody gets it.
bool lock_file(const Fd& file, int operation);

// Returns when a file or a folder's entries would outlast a power cut, if the file system can tell.
void flush_to_disk(const std::string& path);

// The first `limit` bytes of a file. Throws std::system_error.
std::string read_file(const std::string& path, std::size_t limit);
// Empty if the file cannot be read. It avoids exceptions: a static program's first one takes 1 ms.
std::string read_file_or_empty(const std::string& path, std::size_t limit);
// The same of an open file, from its start, or of a pipe, to its end. Throws std::system_error.
std::string read_all(const Fd& file, std::size_t limit);

// A shared, writable mapping of the start of a file.
class Mapping {
 public:
  Mapping() = default;
  Mapping(int fd, std::size_t bytes);
  Mapping(Mapping&& other) noexcept { *this = std::move(other); }
  Mapping& operator=(Mapping&& other) noexcept;
  ~Mapping();

  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }

 private:
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace platoon
