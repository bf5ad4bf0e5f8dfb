#include "launcher/watch/log_reader.hpp"

#include <algorithm>
#include <limits>

#include "base/text.hpp"
#include "launcher/terminal/bar_rows.hpp"

namespace platoon::launcher::watch {

LogReader::LogReader(const JobView& job, const config::Query& query, Selection selection,
                     Printer& printer)
    : folder_(job.folder + "/"),
      query_(query),
      selection_(std::move(selection)),
      input_rank_(job.input_rank),
      printer_(printer),
      events_(folder_ + kEventsFile),
      messages_(folder_ + kLauncherLogFile),
      attempt_(query.attempt.value_or(job.attempt)) {
  open(read_starts());
  if (!query.tail) return;
  for (Stream& stream : streams_) stream.file.keep_last(*query.tail);
  messages_.keep_last(0);
}

// Returns the new start events of the chosen attempt, or else of the current and later attempts.
std::vector<StartEvent> LogReader::read_starts() {
  std::vector<std::string> lines = split(unfinished_event_ + events_.read(), '\n');
  unfinished_event_ = lines.back();
  lines.pop_back();
  std::vector<StartEvent> starts;
  for (const std::string& line : lines) {
    const std::optional<StartEvent> event = start_event_of(line);
    if (!event) continue;
    if (query_.attempt && event->attempt > attempt_) {
      has_seen_end_ = true;
    } else if (event->attempt >= attempt_) {
      starts.push_back(*event);
    }
  }
  return starts;
}

void LogReader::open(std::vector<StartEvent> starts) {
  std::ranges::sort(starts, {}, [](const StartEvent& start) {
    return std::pair(start.attempt, start.rank.value_or(std::numeric_limits<int>::max()));
  });
  for (const StartEvent& start : starts) {
    if (start.attempt > attempt_) {
      print_streams();
      finish();
      attempt_ = start.attempt;
    }
    if (!selection_(start.rank)) continue;
    for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
      const auto id = static_cast<std::uint32_t>(streams_.size());
      printer_.show(OpenStream{id, fd, label_of(start.host, start.rank), start.host});
      streams_.push_back({id,
                          GrowingFile(folder_ + (fd == STDOUT_FILENO ? start.output : start.error)),
                          start.rank && start.rank == input_rank_});
    }
  }
}

void LogReader::print_news() {
  std::vector<StartEvent> starts = read_starts();
  // Messages are read before the output and printed after it, so a report follows the output it
  // quotes.
  const std::string messages = query_.attempt ? "" : messages_.read();
  const auto is_of_restart = [this](const StartEvent& start) { return start.attempt > attempt_; };
  const auto restart =
      std::stable_partition(starts.begin(), starts.end(), std::not_fn(is_of_restart));
  open({starts.begin(), restart});
  print_streams();
  printer_.show(Say{messages});
  has_printed_messages_ |= !messages.empty();
  if (restart == starts.end()) return;
  open({restart, starts.end()});
  print_streams();
}

void LogReader::print_streams() {
  for (Stream& stream : streams_) {
    const bool has_news = stream.file.read([&](std::string_view bytes) {
      printer_.show(Output{stream.id, without_overdrawn_bars(bytes)});
    });
    if (!has_news && stream.may_prompt) printer_.show(ShowUnfinished{stream.id});
  }
}

void LogReader::finish() {
  for (const Stream& stream : std::exchange(streams_, {})) printer_.show(EndLine{stream.id});
}

void LogReader::print_report(const std::string& start) {
  if (has_printed_messages_) return;
  const std::string mark = "\n" + std::string(kMessagePrefix);
  const std::string messages = "\n" + GrowingFile(folder_ + kLauncherLogFile).read();
  const std::size_t last = messages.rfind(mark + start);
  if (last == std::string::npos) return;
  printer_.show(Say{messages.substr(last + 1, messages.find(mark, last + 1) - last)});
}

std::chrono::milliseconds LogReader::interval() const {
  return std::chrono::milliseconds(std::clamp<std::size_t>(2 * streams_.size(), 50, 2000));
}

}  // namespace platoon::launcher::watch
