#include "launcher/watch/tracked_folder.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>
#include <tuple>

namespace platoon::launcher::watch {

bool is_displaced(const Fd& file, const std::string& path) {
  // Asking for the size or the times too, as stat does, would make NFS write the file out first.
  struct statx held {};
  struct statx named {};
  if (!file) return true;
  if (::statx(file.get(), "", AT_EMPTY_PATH, STATX_INO, &held) != 0 ||
      ::statx(AT_FDCWD, path.c_str(), 0, STATX_INO, &named) != 0) {
    return errno == ENOENT || errno == ENOTDIR || errno == ESTALE;
  }
  return std::tie(held.stx_ino, held.stx_dev_major, held.stx_dev_minor) !=
         std::tie(named.stx_ino, named.stx_dev_major, named.stx_dev_minor);
}

TrackedFolder::TrackedFolder(std::string path) : first_path_(std::move(path)) { this->path(); }

const std::string& TrackedFolder::path() {
  if (!is_displaced(handle_, path_)) return path_;
  std::error_code unknown;
  // The thread may have descriptors of its own.
  path_ = std::filesystem::read_symlink("/proc/thread-self/fd/" + std::to_string(handle_.get()),
                                        unknown);
  if (!is_displaced(handle_, path_)) return path_;
  path_ = first_path_;
  handle_ = Fd(::open(path_.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  return path_;
}

}  // namespace platoon::launcher::watch
