#pragma once

// A job or a sweep from its launch to its end, as far as no job process takes care of it: its
// request for GPUs, the job that it follows, its record, and its answers to `ps` and `stop`. The
// queue carries the links of running jobs, so all its writes are tasks of a LogWriter.

#include <optional>

#include "launcher/job/logs/job_record.hpp"
#include "launcher/job/logs/log_writer.hpp"
#include "launcher/queue/allocator.hpp"
#include "launcher/queue/dependency.hpp"
#include "launcher/queue/grant.hpp"
#include "launcher/queue/launch.hpp"
#include "launcher/watch/status_server.hpp"

namespace platoon::launcher {

class QueueEntry {
 public:
  // They run from the loop, and must not destroy the entry.
  struct Handlers {
    std::function<void(const std::string& log_folder, const std::vector<std::string>& warnings)>
        on_accepted;
    // In place of the other two.
    std::function<void(const Problem&)> on_refused;
    // `report` is empty if a job process has had the last word.
    std::function<void(const std::string& report)> on_ended;
  };
  struct Context {
    EventLoop& loop;
    Children& children;
    Allocator& allocator;
    bool is_detached = true;  // nobody would see it die, so it must be stored for good
  };

  QueueEntry(const QueueEntry&) = delete;
  virtual ~QueueEntry();

  virtual void stop(const Signalled& request);

 protected:
  QueueEntry(const Context& context, Launch launch, Handlers handlers);

  // What it first writes to its log folder, besides its record. An exception there refuses it.
  virtual LogWriter::Task set_up() { return nullptr; }
  virtual void start(Grant& grant) = 0;
  virtual void signal_workers(const Signalled&) {}
  virtual void stop_run(int /*number*/) {}
  virtual void keep_waiting() {}
  // Ends it, since it can never start.
  virtual void give_up(const JobStatus::Failure& cause, ExitCode code);

  bool is_accepted() const { return is_accepted_; }
  LogWriter& folder() { return folder_.value(); }
  void save();
  // Writes to launcher.log.
  void log(const std::string& message);
  void log_event(const char* name, const std::vector<EventField>& fields);
  void log_obstacles(const Grant& grant, const std::map<HostId, Problem>& obstacles);
  // Stops serving clients, and returns the socket for the job process.
  const Fd& hand_over();
  // Serves them again, after the job has come back.
  void take_back();
  // Records the end, and closes.
  void finish(const char* state, JobStatus::Outcome outcome, const std::string& report);
  // Lets go of all that stands for an unfinished job. One that `is_lost` stays marked as such.
  void close(const std::string& report = "", bool is_lost = false);

  const Context context_;
  Launch launch_;
  JobStatus status_;
  GpuRequest request_;

 private:
  void accept(const std::vector<std::string>& warnings);
  void store(const std::shared_ptr<std::string>& error);
  void unstore();
  void announce(const std::string& error, const std::vector<std::string>& warnings);
  void refuse(const Problem& problem);
  void follow(const watch::JobView& earlier_job);
  void serve();
  std::string record();
  void append(const char* file, const std::string& text);

  Handlers handlers_;
  std::optional<LogWriter> folder_;
  Fd socket_;
  std::optional<watch::StatusServer> server_;
  std::optional<watch::IndexRegistration> registration_;
  std::optional<Dependency> dependency_;
  bool is_storing_ = false;
  bool is_held_for_disk_ = false;
  bool is_accepted_ = false;
  bool is_finished_ = false;
  bool is_closed_ = false;
};

}  // namespace platoon::launcher
