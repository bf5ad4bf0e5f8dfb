// A library to preload, under which fallocate cannot punch holes, as under gVisor.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

int fallocate(int fd, int mode, off_t offset, off_t bytes) {
  if (mode == 0) return (int)syscall(SYS_fallocate, fd, mode, offset, bytes);
  errno = EOPNOTSUPP;
  return -1;
}
