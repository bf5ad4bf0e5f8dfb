#include "launcher/job/logs/output_log.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <system_error>

#include <fmt/core.h>

#include "launcher/job/logs/log_folder.hpp"

namespace platoon::launcher {

OutputLog::OutputLog(std::string path) : path_(std::move(path)) {
  try {
    file_ = create_log_file(path_);
  } catch (const std::system_error& error) {
    problem_ = error.what();
  }
}

void OutputLog::close_between_writes() {
  is_reopened_ = static_cast<bool>(file_);
  file_.close();
}

void OutputLog::write(std::string_view bytes) {
  if (is_reopened_) file_ = Fd(::open(path_.c_str(), O_WRONLY | O_APPEND | O_NOFOLLOW | O_CLOEXEC));
  if (unmarked_gap_ > 0) {
    const std::string mark = fmt::format("\nplatoon: {} bytes are missing here\n", unmarked_gap_);
    if (append(mark) == mark.size()) unmarked_gap_ = 0;
  }
  const std::size_t lost = bytes.size() - (unmarked_gap_ > 0 ? 0 : append(bytes));
  lost_bytes_ += lost;
  unmarked_gap_ += lost;
  if (is_reopened_) file_.close();
}

std::size_t OutputLog::append(std::string_view bytes) {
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
  return written;
}

}  // namespace platoon::launcher
