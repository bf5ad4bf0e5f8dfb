#include "launcher/job/logs/log_folder.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <filesystem>
#include <map>

#include <fmt/core.h>

#include "launcher/watch/job_status.hpp"

namespace platoon::launcher {
namespace {

namespace fs = std::filesystem;

std::string local_time_stamp() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  ::localtime_r(&now, &parts);
  char text[32];
  return {text, std::strftime(text, sizeof text, "%Y-%m-%d_%H-%M-%S", &parts)};
}

// The link is a convenience, and some file systems have none.
void point_latest_at(const fs::path& folder) {
  const fs::path fresh = folder / "latest";
  std::error_code ignored;
  fs::create_symlink(folder.filename(), fresh, ignored);
  fs::rename(fresh, folder.parent_path() / "latest", ignored);
  fs::remove(fresh, ignored);
}

// The rules name only what Platoon makes, since --log-dir and --name may lead to a folder that has
// the user's files too. A .gitignore that is there already is the user's to keep.
void hide_from_git(const fs::path& parent) {
  const Fd file(
      ::open((parent / ".gitignore").c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file) return;
  write_all(file.get(),
            "# Platoon's logs\n/.gitignore\n/latest\n"
            "/[0-9]*-[0-9][0-9]-[0-9][0-9]_[0-9][0-9]-[0-9][0-9]-[0-9][0-9]*/\n");
}

bool is_own_link(const std::string& path) {
  struct stat link {};
  return ::lstat(path.c_str(), &link) == 0 && S_ISLNK(link.st_mode) && link.st_uid == ::geteuid();
}

std::string create_log_folder(const std::string& log_dir, const std::string& name) {
  const fs::path parent = fs::path(log_dir) / name;
  const std::string stamp = local_time_stamp();
  try {
    fs::create_directories(parent);
    hide_from_git(parent);
    fs::path folder = parent / stamp;
    for (int number = 2; !fs::create_directory(folder); ++number) {
      folder = parent / fmt::format("{}_{}", stamp, number);
    }
    point_latest_at(folder);
    return folder;
  } catch (const fs::filesystem_error& error) {
    throw std::runtime_error(
        fmt::format("cannot make the log folder {}: {}; name another with --log-dir",
                    parent.string(), error.code().message()));
  }
}

}  // namespace

LogFolder::LogFolder(const std::string& log_dir, const std::string& name)
    : folder_(create_log_folder(log_dir, name)) {}

LogFolder::LogFolder(const std::string& path) : folder_(path) {
  std::error_code reported_by_first_file;
  fs::create_directory(path, reported_by_first_file);
}

// Whatever fails here makes the caller's own file fail too, and is reported there.
void LogFolder::restore() {
  const fs::path folder = path();
  std::error_code ignored;
  if (fs::create_directories(folder, ignored)) {
    hide_from_git(folder.parent_path());
    if (!fs::exists(folder.parent_path() / "latest", ignored)) point_latest_at(folder);
  }
  if (!record_.empty() && !fs::exists(fs::path(path()) / kRecordFile, ignored)) replace_record();
}

Fd LogFolder::open_log(const std::string& name) {
  restore();
  const std::string log = path() + "/" + name;
  std::error_code reported_by_open;
  fs::create_directories(fs::path(log).parent_path(), reported_by_open);
  // O_APPEND leaves no hole in a file that is truncated. Another user's link in a shared folder
  // must not redirect the output, and a pipe must not block the job.
  const int flags = O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK | O_CLOEXEC;
  Fd file(::open(log.c_str(), is_own_link(log) ? flags : flags | O_NOFOLLOW, 0666));
  if (!file) throw_errno("cannot create " + log);
  return file;
}

// Returns false with errno set.
bool LogFolder::replace_record() {
  const std::string record = path() + "/" + kRecordFile;
  Fd file = write_and_rename(record + ".new", record, record_);
  if (!file) return false;
  record_file_ = std::move(file);
  return true;
}

void LogFolder::replace_file(const std::string& name, std::string_view text) {
  restore();
  const std::string file = path() + "/" + name;
  if (!write_and_rename(file + ".new", file, text)) throw_errno("cannot write " + file);
}

void LogFolder::write_record(std::string text) {
  record_.clear();
  restore();
  record_ = std::move(text);
  if (replace_record()) return;
  // A folder that was made read-only takes no new file, but the open one can still be written.
  const int file = record_file_.get();
  const bool is_rewritten = errno == EACCES && record_file_ && ::lseek(file, 0, SEEK_SET) == 0 &&
                            write_all(file, record_) && ::ftruncate(file, std::ssize(record_)) == 0;
  if (!is_rewritten) throw_errno(fmt::format("cannot write {}/{}", path(), kRecordFile));
}

void name_logs(Roster& roster) {
  std::map<std::string, int> uses;
  for (Roster::Process& process : roster.processes) {
    const bool is_worker = process.role == Role::worker;
    process.log = fmt::format("{}_{}", name_of(process.role), process.device);
    std::replace(process.log.begin(), process.log.end(), '/', '_');
    if (is_worker && roster.hosts.size() > 1)
      process.log.insert(0, roster.names[process.host] + "/");
    ++uses[process.log];
  }
  for (Roster::Process& process : roster.processes) {
    if (uses[process.log] > 1) process.log += fmt::format("_rank{}", *process.rank());
    process.log.insert(0, attempt_folder(roster.attempt));
  }
}

}  // namespace platoon::launcher
