#include "launcher/job/logs/stream_logs.hpp"

#include <mutex>
#include <stdexcept>

#include <fmt/core.h>

#include "base/text.hpp"
#include "launcher/job/logs/time_log.hpp"

namespace platoon::launcher {
namespace {

// The workers wait once this much output does. What they have under way comes on top.
constexpr std::size_t kBehindBytes = std::size_t{4} << 20;
constexpr std::size_t kBehindAtEndBytes = std::size_t{16} << 20;

// Small pieces that wait are joined up to this size, since a slow disk is slow for each write.
constexpr std::size_t kJoinedBytes = 32 << 10;

// How long whatever has removed or renamed a log gets to finish, before the log is made again.
constexpr std::chrono::milliseconds kReopenDelay{200};

constexpr std::chrono::milliseconds kOutputCheckInterval{5};
constexpr std::chrono::milliseconds kBlockedCheckInterval{100};

}  // namespace

// Output of one stream, from one second.
struct StreamLogs::Chunk {
  std::mutex mutex;
  std::string bytes;
  std::time_t time = 0;
  bool is_taken = false;
};

// Only tasks use it, except where it says otherwise.
struct StreamLogs::Files {
  void look_at(const OutputLog& log) {
    if (log.holds_bytes() || times->holds_bytes()) holds_bytes = true;
    if (log.problem().empty() || std::exchange(has_warned, true)) return;
    say(fmt::format("warning: {}; the job goes on, with gaps in its logs", log.problem()));
  }

  void flush() {
    for (OutputLog& log : logs) log.flush();
    times->flush();
    for (const OutputLog& log : logs) look_at(log);
  }

  void report_loss() {
    std::vector<const OutputLog*> damaged;
    std::uint64_t lost_bytes = 0;
    for (const OutputLog& log : logs) {
      if (log.lost_bytes() > 0) damaged.push_back(&log);
      lost_bytes += log.lost_bytes();
    }
    if (std::exchange(reported_loss, lost_bytes) == lost_bytes) return;
    say(fmt::format(
        "warning: {} could not be written to {}", count_of(lost_bytes, "byte"),
        damaged.size() == 1 ? damaged.front()->path() : count_of(damaged.size(), "log")));
  }

  LogWriter::Say say;
  std::optional<TimeLog> times;
  std::vector<OutputLog> logs;
  std::uint64_t skipped_bytes = 0;
  std::uint64_t reported_loss = 0;
  bool has_warned = false;
  std::string first_problem;              // the loop reads it once the files are made
  std::atomic<bool> holds_bytes = false;  // the loop takes it
};

StreamLogs::StreamLogs(EventLoop& loop, LogWriter& writer, int attempt,
                       const std::vector<Stream>& streams, bool keeps_files_open, Callback on_room)
    : writer_(writer),
      files_(writer.make_files<Files>()),
      queues_(streams.size()),
      on_room_(std::move(on_room)),
      check_timer_(loop),
      flush_timer_(loop) {
  files_->say = writer_.messenger();
  // A task for each, or many files on a slow disk would make it seem blocked.
  Files* files = files_.get();
  writer_.post([files, attempt](LogFolder& folder) { files->times.emplace(folder, attempt); });
  for (const Stream& stream : streams) {
    writer_.post([files, stream, keeps_files_open](LogFolder& folder) {
      OutputLog& log = files->logs.emplace_back(folder, stream.file);
      log.call_before_writes(files->times->marker_for(stream.key));
      if (!keeps_files_open) log.close_between_writes();
      if (files->first_problem.empty()) files->first_problem = log.problem();
    });
  }
  if (writer_.settle() && attempt == 0 && !files->first_problem.empty())
    throw std::runtime_error(files->first_problem);
  writer_.post([files](LogFolder&) {
    for (const OutputLog& log : files->logs) files->look_at(log);
  });
}

bool StreamLogs::is_behind() const {
  return writer_.output()->queued > (is_ending_ ? kBehindAtEndBytes : kBehindBytes) &&
         !writer_.is_blocked();
}

void StreamLogs::write(std::size_t stream, std::string_view bytes) {
  LogWriter::OutputCounts& counts = *writer_.output();
  Queue& queue = queues_[stream];
  if (!check_timer_.pending()) check_soon();
  stop_dropping_if_back();
  is_dropping_ |= counts.queued + bytes.size() > kMaxKeptOutputBytes && writer_.is_blocked();
  if (is_dropping_) {
    queue.dropped += bytes.size();
    counts.unreported_loss += bytes.size();
    return;
  }
  counts.queued += bytes.size();
  const std::time_t now = std::chrono::system_clock::to_time_t(std::chrono::system_clock::now());
  if (add_to_last_chunk(queue, bytes, now)) return;
  const auto chunk = std::make_shared<Chunk>();
  chunk->bytes = bytes;
  chunk->time = now;
  queue.last = chunk;
  writer_.post([files = files_.get(), stream, chunk, output = writer_.output()](LogFolder&) {
    {
      const std::lock_guard lock(chunk->mutex);
      chunk->is_taken = true;
    }
    files->times->set_time(chunk->time);
    files->logs[stream].write(chunk->bytes);
    output->queued -= chunk->bytes.size();
    files->look_at(files->logs[stream]);
  });
}

// A task for each stream and second would have no bound in a long outage. So once many tasks wait,
// output joins an older chunk too, and gets its time.
bool StreamLogs::add_to_last_chunk(Queue& queue, std::string_view bytes, std::time_t time) {
  const std::shared_ptr<Chunk> chunk = queue.last.lock();
  if (!chunk) return false;
  const std::lock_guard lock(chunk->mutex);
  if (chunk->is_taken || chunk->bytes.size() + bytes.size() > kJoinedBytes) return false;
  if (chunk->time != time && !writer_.has_many_tasks()) return false;
  chunk->bytes += bytes;
  return true;
}

void StreamLogs::mark_gaps() {
  is_dropping_ = false;
  for (std::size_t stream = 0; stream < queues_.size(); ++stream) {
    const std::uint64_t dropped = queues_[stream].dropped;
    if (dropped == 0) continue;
    queues_[stream] = {};
    writer_.post([files = files_.get(), stream, dropped](LogFolder&) {
      files->logs[stream].skip(dropped);
      files->skipped_bytes += dropped;
    });
  }
}

// As soon as the disk works again, the workers wait for it instead.
void StreamLogs::stop_dropping_if_back() {
  if (is_dropping_ && !writer_.is_blocked()) mark_gaps();
}

void StreamLogs::check_soon() {
  check_timer_.start(writer_.is_blocked() ? kBlockedCheckInterval : kOutputCheckInterval,
                     [this] { check(); });
}

void StreamLogs::check() {
  stop_dropping_if_back();
  if (!writer_.is_idle()) check_soon();
  if (files_->holds_bytes.exchange(false) && !flush_timer_.pending())
    flush_timer_.start(kReopenDelay, [this] { flush(); });
  if (!is_behind()) on_room_();
}

void StreamLogs::flush() {
  // Each `platoon ps` comes here, and a blocked disk must not collect a task from each.
  if (writer_.is_blocked()) return flush_timer_.start(kReopenDelay, [this] { flush(); });
  writer_.post([files = files_.get()](LogFolder&) { files->flush(); });
}

void StreamLogs::finish() {
  mark_gaps();
  writer_.post([files = files_.get(), output = writer_.output()](LogFolder&) {
    files->flush();
    files->report_loss();
    output->unreported_loss -= std::exchange(files->skipped_bytes, 0);
  });
  writer_.settle();
  writer_.deliver_messages();
}

}  // namespace platoon::launcher
