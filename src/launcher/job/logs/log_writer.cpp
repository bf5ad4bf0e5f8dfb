#include "launcher/job/logs/log_writer.hpp"

#include <algorithm>
#include <mutex>
#include <stdexcept>
#include <vector>

#include <fmt/core.h>

#include "base/text.hpp"

namespace platoon::launcher {
namespace {

// The loop's waits for a disk are paid from an allowance, which grows with time up to this.
constexpr Clock::duration kLongestSettling = std::chrono::milliseconds(400);
constexpr int kSettlingShare = 4;

constexpr std::size_t kMaxKeptRecordBytes = std::size_t{12} << 20;
constexpr std::chrono::seconds kHurriedDrain{10};

// The thread has no descriptor in common with the loop, so the loop looks for its results.
constexpr std::chrono::milliseconds kQuickCheck{5};
constexpr std::chrono::milliseconds kSlowCheck{100};

}  // namespace

struct LogWriter::Disk {
  DiskThread thread{DiskThread::Descriptors::own};
  Clock::duration allowance = kLongestSettling;
  Clock::time_point allowed_at = Clock::now();
};

// The writer's last task closes its files, so any thread may destroy it.
struct LogWriter::Shared {
  void say(const std::string& message) {
    const std::lock_guard lock(mutex);
    messages.push_back(message);
  }

  void warn_once(const std::string& error) {
    if (!std::exchange(has_warned, true)) say("warning: " + error);
  }

  void note_path() {
    const std::string present = folder->path();
    const std::lock_guard lock(mutex);
    path = present;
  }

  // Only tasks use these.
  std::optional<LogFolder> folder;
  std::map<std::string, OutputLog> appended;
  bool has_warned = false;

  std::mutex mutex;
  std::string path;
  std::string problem;
  std::vector<std::string> messages;
  std::string record;  // the latest, until its task takes it
  std::uint64_t records_posted = 0;
  std::uint64_t records_saved = 0;
};

std::map<std::string, std::shared_ptr<LogWriter::Disk>>& LogWriter::disks() {
  static std::map<std::string, std::shared_ptr<Disk>> by_log_dir;
  return by_log_dir;
}

std::shared_ptr<LogWriter::Disk> LogWriter::disk_for(const std::string& log_dir) {
  std::shared_ptr<Disk>& known = disks()[log_dir];
  if (!known) known = std::make_shared<Disk>();
  std::shared_ptr<Disk> disk = known;
  std::erase_if(disks(), [](const auto& entry) {
    return entry.second.use_count() == 1 && entry.second->thread.wait({});
  });
  return disk;
}

void LogWriter::await_all(Clock::duration longest) {
  for (const auto& [log_dir, disk] : disks()) disk->thread.wait(disk->thread.stall() + longest);
}

LogWriter::LogWriter(EventLoop& loop, const std::string& log_dir, const std::string& name,
                     const std::string& path)
    : loop_(loop),
      disk_(disk_for(log_dir)),
      thread_(disk_, &disk_->thread),
      shared_(std::make_shared<Shared>()) {
  shared_->path = path.empty() ? log_dir + "/" + name : path;
  const auto open = [shared = shared_, log_dir, name, path] {
    try {
      path.empty() ? shared->folder.emplace(log_dir, name) : shared->folder.emplace(path);
      shared->note_path();
    } catch (const std::exception& error) {
      const std::lock_guard lock(shared->mutex);
      shared->problem = error.what();
    }
  };
  enqueue(open, 0);
}

LogWriter::~LogWriter() {
  thread_->post([shared = std::move(shared_)] {
    shared->appended.clear();
    shared->folder.reset();
  });
}

std::string LogWriter::path() const {
  const std::lock_guard lock(shared_->mutex);
  return shared_->path;
}

std::string LogWriter::problem() const {
  const std::lock_guard lock(shared_->mutex);
  return shared_->problem;
}

LogWriter::Say LogWriter::messenger() const {
  return [shared = shared_](const std::string& message) { shared->say(message); };
}

void LogWriter::deliver_messages() {
  std::unique_lock lock(shared_->mutex);
  const std::vector<std::string> messages = std::exchange(shared_->messages, {});
  lock.unlock();
  for (const std::string& message : messages) {
    if (say_) say_(message);
  }
}

void LogWriter::enqueue(Callback work, std::size_t bytes) {
  thread_->post(std::move(work), bytes);
  last_task_ = thread_->posted();
  if (!check_timer_.pending()) check_soon();
}

void LogWriter::post(Task task) { post(std::move(task), 0); }

void LogWriter::post(Task task, std::size_t bytes) {
  enqueue(
      [shared = shared_, task = std::move(task)] {
        try {
          if (shared->folder) task(*shared->folder);
        } catch (const std::exception& error) {
          shared->warn_once(error.what());
        }
      },
      bytes);
}

void LogWriter::post_record(Task task, std::size_t bytes) {
  if (is_blocked() && thread_->queued_bytes() > kMaxKeptRecordBytes) {
    ++dropped_records_;
  } else {
    post(std::move(task), bytes);
  }
}

void LogWriter::append(const char* name, std::string text, OutputLog::GapMark gap_mark) {
  const std::size_t bytes = text.size();
  post_record(
      [shared = shared_, name, text = std::move(text), gap_mark](LogFolder& folder) {
        OutputLog& log = shared->appended.try_emplace(name, folder, name, gap_mark).first->second;
        log.write(text);
        log.flush();
        // A file that programs read matters more than a copy of what the terminal has shown.
        if (gap_mark == OutputLog::GapMark::line_break && !log.problem().empty())
          shared->warn_once(log.problem());
      },
      bytes);
}

void LogWriter::save_record(std::string text, Task then) {
  std::unique_lock lock(shared_->mutex);
  shared_->record = std::move(text);
  const std::uint64_t number = ++shared_->records_posted;
  lock.unlock();
  post([shared = shared_, number, then = std::move(then)](LogFolder& folder) {
    std::unique_lock taking(shared->mutex);
    if (number != shared->records_posted) return;
    std::string record = std::move(shared->record);
    taking.unlock();
    folder.write_record(std::move(record));
    if (then) then(folder);
    taking.lock();
    shared->records_saved = number;
  });
}

void LogWriter::keep(Child child) {
  std::erase_if(children_, [](const Child& kept) { return kept.pid() == 0; });
  children_.push_back(std::move(child));
}

bool LogWriter::settle() {
  if (thread_->stall() >= kLongestSettling) return false;
  post([shared = shared_](LogFolder&) { shared->note_path(); });
  const Clock::time_point began = Clock::now();
  const Clock::duration allowance =
      std::min(kLongestSettling, disk_->allowance + (began - disk_->allowed_at) / kSettlingShare);
  const bool is_done = thread_->wait(allowance);
  disk_->allowed_at = Clock::now();
  disk_->allowance = allowance - (disk_->allowed_at - began);
  return is_done;
}

void LogWriter::run(const Task& task) {
  std::exception_ptr error;
  post([&](LogFolder& folder) {
    try {
      task(folder);
    } catch (...) {
      error = std::current_exception();
    }
  });
  while (!thread_->wait(thread_->stall() + kBlockedAfter)) continue;
  if (error) std::rethrow_exception(error);
  if (const std::string why = problem(); !why.empty()) throw std::runtime_error(why);
}

void LogWriter::add_waiter(Callback callback, bool ends_at_block) {
  if (waiters_.empty() && settle()) return callback();
  waiters_.push_back({last_task_, ends_at_block, std::move(callback)});
  check_soon();
}

void LogWriter::check_soon() {
  const bool is_urgent = !waiters_.empty() && thread_->stall() < kSlowCheck;
  check_timer_.start(is_urgent ? kQuickCheck : kSlowCheck, [this] { check(); });
}

void LogWriter::check() {
  const std::uint64_t done = thread_->done();
  if (is_blocked() && !blocked_since_) {
    blocked_since_ = Clock::now() - thread_->stall();
    shared_->say(fmt::format(
        "warning: the disk of {} has not answered for {} s; the job goes on, and keeps its records "
        "and {} MiB of output until the disk is back",
        path(), kBlockedAfter.count(), kMaxKeptOutputBytes >> 20));
  } else if (blocked_since_ && thread_->stall() < kSlowCheck) {
    const std::chrono::duration<double> outage = Clock::now() - *std::exchange(blocked_since_, {});
    const std::uint64_t dropped = std::exchange(dropped_records_, 0);
    shared_->say(fmt::format(
        "warning: the disk of the logs is back after {:.0f} s{}", outage.count(),
        dropped == 0 ? "" : "; it lacks " + count_of(dropped, "event") + " or other records"));
  }
  deliver_messages();
  const auto is_due = [&](const Waiter& waiter) {
    return waiter.task <= done || (waiter.ends_at_block && is_blocked());
  };
  for (auto due = std::ranges::find_if(waiters_, is_due); due != waiters_.end();
       due = std::ranges::find_if(waiters_, is_due)) {
    const Callback callback = std::move(due->callback);
    waiters_.erase(due);
    callback();
  }
  if (done < last_task_ || !waiters_.empty()) check_soon();
}

bool LogWriter::drain_until(const std::function<bool()>& gives_up) {
  if (!drain_began_) drain_began_ = Clock::now();
  Timer pause(loop_);
  settle();
  while (true) {
    const bool was_idle = is_idle();
    check();
    if (was_idle && is_idle()) return true;
    const bool is_late =
        is_hurried_ && (is_blocked() || Clock::now() - *drain_began_ > kHurriedDrain);
    if (is_late || gives_up()) return false;
    pause.start(kQuickCheck * 4, [this] { loop_.stop(); });
    loop_.run();
  }
}

bool LogWriter::drain_unless_blocked() {
  return drain_until([this] { return is_blocked(); });
}

bool LogWriter::drain(Clock::duration timeout) {
  return drain_until([this, timeout, began = Clock::now()] {
    return std::min(thread_->stall(), Clock::now() - began) >= timeout;
  });
}

std::string LogWriter::describe_unwritten() const {
  const std::uint64_t bytes = output_->queued + output_->unreported_loss;
  const std::lock_guard lock(shared_->mutex);
  return fmt::format(
      "warning: gave up waiting for the disk of {}; {} of output {} not written{}", shared_->path,
      count_of(bytes, "byte"), bytes == 1 ? "was" : "were",
      shared_->records_saved == shared_->records_posted
          ? ""
          : ", nor were the last events and the outcome, so `platoon ps` will call the job lost");
}

}  // namespace platoon::launcher
