#include "launcher/job/logs/worker_output.hpp"

#include <unistd.h>

#include <algorithm>

#include <fmt/core.h>

#include "base/text.hpp"
#include "base/wire.hpp"
#include "launcher/job/start/open_files.hpp"
#include "launcher/watch/job_status.hpp"
#include "launcher/watch/line_times.hpp"

namespace platoon::launcher {
namespace {

// Enough for a long traceback. With thousands of workers, the smaller window is the limit instead.
constexpr std::uint32_t kTailBytes = 16 << 10;

// A line that its writer leaves unfinished for this long is taken for a prompt.
constexpr std::chrono::milliseconds kPromptDelay{50};

bool is_shown(const config::Plan& plan, const Roster::Process& process, int fd) {
  if (plan.detach.value) return false;
  const std::optional<int> rank = process.rank();
  if (rank && plan.torchrun && !plan.torchrun->shows(process.local_rank, fd)) return false;
  return rank ? plan.show.value.contains(*rank) || rank == plan.input_rank.value
              : !plan.quiet.value;
}

// All streams together may have about 16 MiB under way.
std::uint32_t window_for(std::size_t processes) {
  return std::clamp<std::size_t>((8 << 20) / processes, 4 << 10, 512 << 10);
}

std::vector<StreamLogs::Stream> logs_of(const Roster& roster) {
  std::vector<StreamLogs::Stream> logs;
  for (const Roster::Process& process : roster.processes) {
    logs.push_back({process.log + ".out", stream_key(process.rank(), STDOUT_FILENO)});
    logs.push_back({process.log + ".err", stream_key(process.rank(), STDERR_FILENO)});
  }
  return logs;
}

}  // namespace

WorkerOutput::WorkerOutput(EventLoop& loop, Console& console, const config::Plan& plan,
                           const Roster& roster, LogWriter& writer, HostSet& hosts)
    : console_(console),
      hosts_(hosts),
      window_(window_for(roster.processes.size())),
      input_rank_(plan.input_rank.value),
      prompt_timer_(loop),
      logs_(std::make_shared<StreamLogs>(
          loop, writer, roster.attempt, logs_of(roster),
          has_files_for_logs(std::ssize(roster.names), roster.worker_count()),
          [this] { grant_held_back(); })),
      is_restart_(roster.attempt > 0) {
  for (const Roster::Process& process : roster.processes) {
    const std::string& host = roster.names[process.host];
    const std::optional<int> rank = process.rank();
    for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
      console_.show(OpenStream{static_cast<link::StreamId>(streams_.size()), fd,
                               label_of(host, rank), rank ? host : ""});
      streams_.push_back(
          {process, OutputTail(std::min(window_, kTailBytes)), is_shown(plan, process, fd)});
    }
  }
}

WorkerOutput::Stream& WorkerOutput::stream_of(HostId host, link::StreamId id) {
  if (id >= streams_.size() || streams_[id].process.host != host) {
    throw wire::Malformed("its agent sent output of a worker that is not its own");
  }
  return streams_[id];
}

void WorkerOutput::receive(HostId host, const link::StreamData& data) {
  Stream& stream = stream_of(host, data.stream);
  // See link::AwaitTails for the exception.
  if (!is_ending_ && data.bytes.size() > window_ - stream.owed_credit) {
    throw wire::Malformed("its agent sent more output than it was given room for");
  }
  logs_->write(data.stream, data.bytes);
  stream.tail.append(data.bytes, Clock::now());
  if (stream.is_shown) show(data);
  if (input_rank_ && stream.process.rank() == input_rank_) show_prompt_soon(stream.process.id);

  stream.owed_credit += data.bytes.size();
  if (stream.owed_credit < window_ / 2) return;
  if (must_wait(stream)) {
    held_back_.insert(data.stream);
  } else {
    grant_owed(data.stream);
  }
}

void WorkerOutput::end(HostId host, link::StreamId stream) {
  if (!std::exchange(stream_of(host, stream).ended, true)) console_.show(EndLine{stream});
}

std::shared_ptr<StreamLogs> WorkerOutput::skip_to(HostId host, const link::OutputTails& tails) {
  for (const auto& [id, tail] : tails.streams)
    stream_of(host, id).tail.skip_to(tail.text, tail.length, Clock::now());
  for (link::StreamId id = 0; id < streams_.size(); ++id) {
    if (streams_[id].process.host != host) continue;
    held_back_.erase(id);
    end(host, id);
  }
  return logs_;
}

void WorkerOutput::show(const link::StreamData& data) {
  // Credit bounds what one attempt leaves with a stalled console, but not what several do.
  const bool skips =
      waits_for_console_ ? (is_ending_ || is_restart_) && console_.is_full() : console_.congested();
  const bool skipped = std::exchange(streams_[data.stream].skipping, skips);
  if (!skips) return console_.show(Output{data.stream, data.bytes});
  // End the line, or output after the gap would seem to continue it.
  if (!skipped) console_.show(EndLine{data.stream});
  skipped_bytes_ += data.bytes.size();
}

void WorkerOutput::show_prompt_soon(ProcessId id) {
  prompt_timer_.start(kPromptDelay, [this, id] {
    // A slow reader, not the worker, may be why the rest has not come.
    for (const link::StreamId stream : {error_of(id), output_of(id)}) {
      if (!held_back_.contains(stream)) console_.show(ShowUnfinished{stream});
    }
  });
}

bool WorkerOutput::must_wait(const Stream& stream) const {
  return (stream.is_shown && waits_for_console_ && !is_ending_ && console_.congested()) ||
         logs_->is_behind();
}

void WorkerOutput::grant_owed(link::StreamId id) {
  hosts_.send(streams_[id].process.host,
              link::StreamCredit{id, std::exchange(streams_[id].owed_credit, 0)});
}

void WorkerOutput::grant_held_back() {
  for (const link::StreamId id : std::exchange(held_back_, {})) {
    if (must_wait(streams_[id])) {
      held_back_.insert(id);
    } else {
      grant_owed(id);
    }
  }
}

void WorkerOutput::take_last_output() {
  is_ending_ = true;
  logs_->take_last_output();
  grant_held_back();
}

void WorkerOutput::stop_waiting_for_console() {
  waits_for_console_ = false;
  take_last_output();
}

FinalOutput WorkerOutput::final_output(ProcessId id) const {
  const Stream& output = streams_[output_of(id)];
  return final_output_of(output.tail, streams_[error_of(id)].tail, output.process);
}

void WorkerOutput::finish() {
  held_back_.clear();
  std::set<int> cut_off;
  for (link::StreamId id = 0; id < streams_.size(); ++id) {
    const Stream& stream = streams_[id];
    const std::optional<int> rank = stream.process.rank();
    if (!stream.ended) console_.show(EndLine{id});
    if (!stream.ended && stream.process.pid != 0 && rank) cut_off.insert(*rank);
  }
  if (skipped_bytes_ > 0) {
    console_.say(fmt::format("warning: {} of the last output went to the logs alone",
                             count_of(skipped_bytes_, "byte")));
  }
  logs_->finish();
  if (!cut_off.empty()) {
    console_.say(fmt::format("warning: the last output of {} may have been lost with the link",
                             describe_ranks({cut_off.begin(), cut_off.end()})));
  }
}

}  // namespace platoon::launcher
