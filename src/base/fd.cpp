#include "base/fd.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <system_error>
#include <vector>

namespace platoon {

void throw_errno(const std::string& what) {
  throw std::system_error(errno, std::generic_category(), what);
}

Fd& Fd::operator=(Fd&& other) noexcept {
  if (this != &other) {
    close();
    fd_ = std::exchange(other.fd_, -1);
  }
  return *this;
}

void Fd::close() {
  if (fd_ >= 0) ::close(std::exchange(fd_, -1));
}

Pipe make_pipe() {
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC) != 0) throw_errno("cannot make a pipe");
  return {Fd(ends[0]), Fd(ends[1])};
}

std::pair<Fd, Fd> make_socket_pair(int type) {
  int ends[2];
  if (::socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) != 0) {
    throw_errno("cannot make a socket pair");
  }
  return {Fd(ends[0]), Fd(ends[1])};
}

Fd duplicate(int fd) {
  Fd copy(::fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  if (!copy) throw_errno("cannot duplicate a file descriptor");
  return copy;
}

void set_nonblocking(int fd) {
  const int flags = ::fcntl(fd, F_GETFL);
  if (flags < 0 || ::fcntl(fd, F_SETFL, flags | O_NONBLOCK) != 0) {
    throw_errno("cannot make a file descriptor non-blocking");
  }
}

// glibc has closefrom only from 2.34, and Linux has close_range from 5.9.
void close_other_descriptors() {
  constexpr int kFirst = STDERR_FILENO + 1;
  if (::syscall(SYS_close_range, kFirst, ~0U, 0) == 0) return;
  std::vector<int> open;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/thread-self/fd", unreadable))
    open.push_back(std::stoi(entry.path().filename()));
  for (const int fd : open) {
    if (fd >= kFirst) ::close(fd);
  }
}

Fd make_shared_memory(std::size_t bytes) {
  Fd memory(::memfd_create("platoon", MFD_CLOEXEC));
  if (!memory || ::ftruncate(memory.get(), static_cast<off_t>(bytes)) != 0) {
    throw_errno("cannot make " + std::to_string(bytes) + " bytes of shared memory");
  }
  return memory;
}

Fd memory_file_of(std::string_view bytes) {
  Fd file = make_shared_memory(bytes.size());
  write_all(file.get(), bytes);
  ::lseek(file.get(), 0, SEEK_SET);
  return file;
}

Fd write_and_rename(const std::string& draft, const std::string& path, std::string_view bytes,
                    mode_t mode, bool is_durable) {
  ::unlink(draft.c_str());
  Fd file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  // Closing a copy makes NFS write the bytes out before other hosts can see the name.
  if (file && write_all(file.get(), bytes) && (!is_durable || ::fdatasync(file.get()) == 0) &&
      ::close(::fcntl(file.get(), F_DUPFD_CLOEXEC, 0)) == 0 &&
      ::rename(draft.c_str(), path.c_str()) == 0) {
    return file;
  }
  const int error = errno;
  file.close();
  ::unlink(draft.c_str());
  errno = error;
  return {};
}

bool lock_file(const Fd& file, int operation) {
  while (::flock(file.get(), operation) != 0) {
    if (errno != EINTR) return errno != EWOULDBLOCK;
  }
  return true;
}

void flush_to_disk(const std::string& path) {
  ::fsync(Fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC)).get());
}

bool write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(fd, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno == EAGAIN) {
      pollfd writable{fd, POLLOUT, 0};
      ::poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

namespace {

// Returns an errno value.
int read_into(std::string& content, const Fd& file, std::size_t limit) {
  char buffer[16384];
  while (content.size() < limit) {
    const ssize_t got = ::read(file.get(), buffer, std::min(sizeof buffer, limit - content.size()));
    if (got == 0) break;
    if (got > 0) {
      content.append(buffer, got);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

int read_into(std::string& content, const std::string& path, std::size_t limit) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return file ? read_into(content, file, limit) : errno;
}

}  // namespace

std::string read_all(const Fd& file, std::size_t limit) {
  ::lseek(file.get(), 0, SEEK_SET);
  std::string content;
  errno = read_into(content, file, limit);
  if (errno != 0) throw_errno("cannot read a descriptor");
  return content;
}

std::string read_file(const std::string& path, std::size_t limit) {
  std::string content;
  errno = read_into(content, path, limit);
  if (errno != 0) throw_errno(path);
  return content;
}

std::string read_file_or_empty(const std::string& path, std::size_t limit) {
  std::string content;
  if (read_into(content, path, limit) != 0) content.clear();
  return content;
}

Mapping::Mapping(int fd, std::size_t bytes) : size_(bytes) {
  void* address = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (address == MAP_FAILED) {
    throw_errno("cannot map " + std::to_string(bytes) + " bytes of shared memory");
  }
  data_ = static_cast<std::byte*>(address);
}

Mapping& Mapping::operator=(Mapping&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

Mapping::~Mapping() {
  if (data_ != nullptr) ::munmap(data_, size_);
}

}  // namespace platoon
