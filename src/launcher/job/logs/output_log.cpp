#include "launcher/job/logs/output_log.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <system_error>

#include <fmt/core.h>

namespace platoon::launcher {
namespace {

constexpr std::size_t kMaxHeldBytes = 16 << 10;

}  // namespace

OutputLog::OutputLog(LogFolder& folder, std::string name, GapMark gap_mark)
    : folder_(&folder), name_(std::move(name)), gap_mark_(gap_mark) {
  open();
}

void OutputLog::open() {
  // The old file is closed first, since removing it may have been meant to free the disk.
  file_.close();
  path_ = folder_->path() + "/" + name_;
  try {
    file_ = folder_->open_log(name_);
  } catch (const std::system_error& error) {
    if (problem_.empty()) problem_ = error.what();
  }
}

void OutputLog::close_between_writes() {
  is_reopened_ = static_cast<bool>(file_);
  file_.close();
}

void OutputLog::write(std::string_view bytes) {
  if (is_reopened_ && held_.empty()) {
    file_ = Fd(::open(path_.c_str(), O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  }
  if (held_.empty() && !watch::is_displaced(file_, path_)) return write_or_count(bytes);
  held_ += bytes;
  if (held_.size() > kMaxHeldBytes) flush();
}

void OutputLog::skip(std::uint64_t bytes) {
  flush();
  lost_bytes_ += bytes;
  unmarked_gap_ += bytes;
  write({});
}

void OutputLog::flush() {
  if (held_.empty()) return;
  // A file that was moved with its folder stays open, as permissions may forbid opening it anew.
  path_ = folder_->path() + "/" + name_;
  if (watch::is_displaced(file_, path_)) open();
  write_or_count(std::exchange(held_, {}));
}

void OutputLog::write_or_count(std::string_view bytes) {
  if (unmarked_gap_ > 0) {
    const std::string mark =
        gap_mark_ == GapMark::message
            ? fmt::format("\nplatoon: {} bytes are missing here\n", unmarked_gap_)
            : "\n";
    if (append(mark) == mark.size()) unmarked_gap_ = 0;
  }
  const std::size_t lost = bytes.size() - (unmarked_gap_ > 0 ? 0 : append(bytes));
  lost_bytes_ += lost;
  // A line that is lost whole leaves no unfinished one to end.
  if (gap_mark_ == GapMark::message || lost < bytes.size()) unmarked_gap_ += lost;
  if (is_reopened_) file_.close();
}

std::size_t OutputLog::append(std::string_view bytes) {
  struct stat status {};
  if (before_write_ && !bytes.empty() && ::fstat(file_.get(), &status) == 0 &&
      S_ISREG(status.st_mode)) {
    const bool was_changed = status.st_size < std::exchange(written_to_, status.st_size);
    before_write_(status.st_size, bytes, was_changed);
  }
  std::size_t written = 0;
  while (file_ && written < bytes.size()) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(::write(file_.get(), bytes.data() + written, bytes.size() - written));
    if (count < 0) {
      if (problem_.empty()) {
        problem_ = fmt::format("cannot write to {}: {}", path_, std::strerror(errno));
      }
      break;
    }
    written += count;
  }
  written_to_ += static_cast<std::int64_t>(written);
  return written;
}

}  // namespace platoon::launcher
