#pragma once

// Takes the output streams of one attempt to the console and the log files. A stream earns new
// credit only while the console and the disk keep up, so a slow reader or disk slows the workers
// and costs no memory.

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "config/plan.hpp"
#include "launcher/hosts/host_set.hpp"
#include "launcher/job/logs/stream_logs.hpp"
#include "launcher/job/report/output_tail.hpp"
#include "launcher/job/roster.hpp"
#include "launcher/terminal/console.hpp"

namespace platoon::launcher {

class WorkerOutput {
 public:
  static link::StreamId output_of(ProcessId id) { return 2 * number_of(id); }
  static link::StreamId error_of(ProcessId id) { return output_of(id) + 1; }

  // Throws if the first attempt's logs cannot be made. A job that is under way goes on without.
  WorkerOutput(EventLoop& loop, Console& console, const config::Plan& plan, const Roster& roster,
               LogWriter& writer, HostSet& hosts);
  WorkerOutput(const WorkerOutput&) = delete;
  ~WorkerOutput() { logs_->forget_on_room(); }

  std::uint32_t window() const { return window_; }

  // These throw wire::Malformed unless the stream is one of `host`'s, and within its credit.
  void receive(HostId host, const link::StreamData& data);
  void end(HostId host, link::StreamId stream);
  // Ends the host's streams with their tails. Returns the logs, for what is still under way.
  std::shared_ptr<StreamLogs> skip_to(HostId host, const link::OutputTails& tails);

  void console_caught_up() { grant_held_back(); }
  // After a failure, the attempt's last output is taken without waiting for the console. What that
  // has no room to keep goes only to the logs.
  void take_last_output();
  // After an interrupt: output that the console cannot take goes only to the logs.
  void stop_waiting_for_console();
  // Writes out what waits for a log to be made again.
  void flush_logs() { logs_->flush(); }
  // Shows what lost hosts left unfinished, and says what output went missing.
  void finish();

  // Whether any process may be waiting for the console's reader, or for the disk.
  bool holds_back() const { return !held_back_.empty(); }

  FinalOutput final_output(ProcessId id) const;

 private:
  struct Stream {
    const Roster::Process& process;
    OutputTail tail;
    bool is_shown;
    std::uint32_t owed_credit = 0;
    bool ended = false;
    bool skipping = false;
  };

  Stream& stream_of(HostId host, link::StreamId id);
  void show(const link::StreamData& data);
  void show_prompt_soon(ProcessId id);
  void grant_owed(link::StreamId id);
  bool must_wait(const Stream& stream) const;
  void grant_held_back();

  Console& console_;
  HostSet& hosts_;
  std::uint32_t window_;
  std::optional<int> input_rank_;
  Timer prompt_timer_;
  std::shared_ptr<StreamLogs> logs_;
  std::vector<Stream> streams_;
  std::set<link::StreamId> held_back_;
  bool waits_for_console_ = true;
  bool is_ending_ = false;
  bool is_restart_;
  std::uint64_t skipped_bytes_ = 0;
};

}  // namespace platoon::launcher
