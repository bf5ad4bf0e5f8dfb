#pragma once

// The event loop's way to a job's log folder. All that touches the folder is a task of a
// DiskThread, and tasks run in the order in which they were posted, so a record never overtakes the
// output before it. All writers of a process with the same --log-dir share that thread.

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/children.hpp"
#include "launcher/disk_thread.hpp"
#include "launcher/job/logs/log_folder.hpp"
#include "launcher/job/logs/output_log.hpp"

namespace platoon::launcher {

// A disk counts as blocked, and no longer as slow, once one task has taken this long.
inline constexpr std::chrono::seconds kBlockedAfter{3};
// Output beyond this is dropped while the disk is blocked.
inline constexpr std::size_t kMaxKeptOutputBytes = std::size_t{32} << 20;

class LogWriter {
 public:
  // It may outlast the writer, so it must own what it uses. If it throws, the first such error
  // becomes a warning.
  using Task = std::function<void(LogFolder&)>;
  using Say = std::function<void(const std::string& message)>;

  // The workers' output over all attempts, in bytes.
  struct OutputCounts {
    std::atomic<std::size_t> queued = 0;
    std::atomic<std::uint64_t> unreported_loss = 0;
  };

  // Begins to make a new folder for the job `name`, or to take the folder `path` if that is given.
  // If that fails, no task runs.
  LogWriter(EventLoop& loop, const std::string& log_dir, const std::string& name,
            const std::string& path = "");
  LogWriter(const LogWriter&) = delete;
  ~LogWriter();

  // Where the folder was at the last `settle`.
  std::string path() const;
  // Why there is no folder; empty if there is one, or it is still being made.
  std::string problem() const;

  // Warnings about the disk go to `say`, from the loop.
  void send_messages_to(Say say) { say_ = std::move(say); }
  // A task's way to add one.
  Say messenger() const;
  // Passes on those that wait, without waiting for the loop.
  void deliver_messages();

  void post(Task task);
  // As `post`, for a task that holds `bytes` of a record. It is dropped and counted if too many
  // wait for a blocked disk.
  void post_record(Task task, std::size_t bytes);
  // Appends to a file, which then stays open.
  void append(const char* name, std::string text, OutputLog::GapMark gap_mark);
  // Replaces job.json, unless a later record is posted first. `then` runs if that has succeeded.
  void save_record(std::string text, Task then = nullptr);

  // An object in which tasks keep their open files. It is destroyed by a task too, so those that
  // were posted before may hold a plain pointer to it.
  template <class Files>
  std::shared_ptr<Files> make_files() {
    return {new Files(),
            [thread = thread_](Files* files) { thread->post([files] { delete files; }); }};
  }
  // Holds a child whose callback uses this writer.
  void keep(Child child);
  const std::shared_ptr<OutputCounts>& output() const { return output_; }

  bool is_idle() const { return thread_->done() >= last_task_; }
  bool has_many_tasks() const { return last_task_ > thread_->done() + kManyTasks; }
  bool is_blocked() const { return thread_->stall() >= kBlockedAfter; }

  // Waits for the tasks, as somebody may be about to read their files, and returns whether they are
  // done. To leave time for heartbeats, all such waits together take a quarter of the time at most.
  bool settle();
  // The same for `longest`, outside that share, for what is rare and cannot be done later.
  bool wait(Clock::duration longest) const { return thread_->wait(longest); }
  // Waits for `task` however long it takes, so it is for a job's start alone. Throws the task's
  // error, or std::runtime_error if there is no folder.
  void run(const Task& task);
  // Calls back once the tasks so far are done, which may be at once. The callback must not destroy
  // the writer.
  void when_written(Callback callback) { add_waiter(std::move(callback), false); }
  // The same, but also once the disk is blocked.
  void when_written_or_blocked(Callback callback) { add_waiter(std::move(callback), true); }

  // These two are for the job's end. They run the loop, and return whether all is written.
  // The first gives up once the disk is blocked, the second once it has done nothing for `timeout`.
  bool drain_unless_blocked();
  bool drain(Clock::duration timeout);
  // The user has asked for a stop, so `drain` waits for no blocked disk, and briefly for a slow
  // one.
  void hurry() { is_hurried_ = true; }
  // The warning for a job that ends although `drain` has failed.
  std::string describe_unwritten() const;

  // Waits for the tasks of all writers that this process has had, for `longest` each at most.
  static void await_all(Clock::duration longest);

 private:
  static constexpr std::uint64_t kManyTasks = 10'000;

  struct Disk;
  struct Shared;
  struct Waiter {
    std::uint64_t task;
    bool ends_at_block;
    Callback callback;
  };

  static std::map<std::string, std::shared_ptr<Disk>>& disks();
  static std::shared_ptr<Disk> disk_for(const std::string& log_dir);
  void enqueue(Callback work, std::size_t bytes);
  void post(Task task, std::size_t bytes);
  void add_waiter(Callback callback, bool ends_at_block);
  void check_soon();
  void check();
  bool drain_until(const std::function<bool()>& gives_up);

  EventLoop& loop_;
  std::shared_ptr<Disk> disk_;
  std::shared_ptr<DiskThread> thread_;
  std::shared_ptr<Shared> shared_;
  std::shared_ptr<OutputCounts> output_ = std::make_shared<OutputCounts>();
  Say say_;
  std::uint64_t last_task_ = 0;
  std::deque<Waiter> waiters_;
  std::vector<Child> children_;
  Timer check_timer_{loop_};
  std::optional<Clock::time_point> blocked_since_;
  std::uint64_t dropped_records_ = 0;
  std::optional<Clock::time_point> drain_began_;
  bool is_hurried_ = false;
};

}  // namespace platoon::launcher
