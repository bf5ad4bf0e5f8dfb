#pragma once

// The log files of one attempt's streams, and their times.txt. Output waits in memory for the
// LogWriter. Only a blocked disk makes it lose any, and each gap is then counted and marked.

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/job/logs/log_writer.hpp"

namespace platoon::launcher {

class StreamLogs {
 public:
  struct Stream {
    std::string file;
    std::string key;  // in times.txt
  };

  // Throws if the first attempt's logs cannot be made. A job that is under way goes on without.
  // `on_room` runs from the loop whenever `is_behind` may have become false.
  StreamLogs(EventLoop& loop, LogWriter& writer, int attempt, const std::vector<Stream>& streams,
             bool keeps_files_open, Callback on_room);

  std::size_t size() const { return queues_.size(); }
  void write(std::size_t stream, std::string_view bytes);

  // Whether the workers should wait for the disk, which is slow but works.
  bool is_behind() const;
  // Makes room for the last output of an attempt that is being stopped.
  void take_last_output() { is_ending_ = true; }
  void forget_on_room() {
    on_room_ = [] {};
  }

  // Writes out what waits for a log to be made again.
  void flush();
  // Says what output went missing, once the disk has come that far.
  void finish();

 private:
  struct Chunk;
  struct Files;
  struct Queue {
    std::weak_ptr<Chunk> last;
    std::uint64_t dropped = 0;  // since the last chunk
  };

  bool add_to_last_chunk(Queue& queue, std::string_view bytes, std::time_t time);
  void mark_gaps();
  void stop_dropping_if_back();
  void check_soon();
  void check();

  LogWriter& writer_;
  std::shared_ptr<Files> files_;
  std::vector<Queue> queues_;
  Callback on_room_;
  Timer check_timer_;
  Timer flush_timer_;
  bool is_dropping_ = false;
  bool is_ending_ = false;
};

}  // namespace platoon::launcher
