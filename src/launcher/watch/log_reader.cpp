#include "launcher/watch/log_reader.hpp"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <limits>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/messages.hpp"
#include "launcher/terminal/bar_rows.hpp"

namespace platoon::launcher::watch {

namespace {

constexpr std::size_t kFirstMessagesShown = 5;

// The starts of an attempt as the job's status has them, in case events.jsonl has lost them. An
// earlier attempt on the same hosts had the same logs as the latest, in a folder of its own.
std::vector<StartEvent> starts_in_status(const JobStatus& job, int attempt) {
  const auto failed =
      std::ranges::find(job.failed_attempts, attempt, &JobStatus::FailedAttempt::attempt);
  const bool is_alike = failed != job.failed_attempts.end() && failed->hosts == job.host_names();
  if (attempt != job.attempt && !is_alike) return {};
  const auto renamed = [&](const std::string& log) {
    return attempt_folder(attempt) +
           log.substr(std::min(log.size(), attempt_folder(job.attempt).size()));
  };
  std::vector<StartEvent> starts;
  const auto add = [&](const JobStatus::Process& process, const std::string& host) {
    if (!process.pid) return;
    starts.push_back(
        {"", attempt, process.rank, host, renamed(process.output_log), renamed(process.error_log)});
  };
  for (const JobStatus::Host& host : job.hosts) {
    for (const JobStatus::Process& worker : host.workers) add(worker, host.name);
  }
  if (job.controller) add(*job.controller, "");
  return starts;
}

// Each keeps its prefix and its last newline. The later lines of a message are indented.
std::vector<std::string> split_messages(std::string_view log) {
  const std::string mark = "\n" + std::string(kMessagePrefix);
  std::vector<std::string> messages;
  while (!log.empty()) {
    const std::size_t end = std::min(log.find(mark), log.size() - 1) + 1;
    messages.emplace_back(log.substr(0, end));
    log.remove_prefix(end);
  }
  return messages;
}

bool begins_with(const std::string& message, const std::string& words) {
  return message.starts_with(kMessagePrefix + words);
}

// Whether it tells that a stop or a restart is under way. launcher.log has only words to go by, and
// outlasts the release that wrote it.
bool is_notice(const std::string& message) {
  return begins_with(message, "restart ") || begins_with(message, "got SIG") ||
         begins_with(message, "the job is stopping") || begins_with(message, "scontrol ") ||
         message.substr(0, message.find('\n')).ends_with("stopping the workers");
}

}  // namespace

std::string closing_messages(const JobView& job) {
  const std::string log = job.folder + "/" + kLauncherLogFile;
  std::vector<std::string> messages;
  try {
    messages = split_messages(GrowingFile(log).read());
  } catch (const std::system_error& error) {
    return platoon_message("warning: " + config::printable(error.what())).text;
  }
  messages.erase(messages.begin(),
                 std::ranges::find_if(messages.rbegin(), messages.rend(), is_notice).base());
  std::erase_if(messages, [](const std::string& one) { return begins_with(one, "warning: "); });
  // Each run of a sweep may add one. The last is the sweep's own report, if it has any.
  if (job.sweep && messages.size() > kFirstMessagesShown + 2) {
    const std::string left_out =
        fmt::format("and {} more in {}", messages.size() - kFirstMessagesShown - 1, log);
    messages.erase(messages.begin() + kFirstMessagesShown + 1, messages.end() - 1);
    messages[kFirstMessagesShown] = platoon_message(left_out).text;
  }
  return join(messages, "");
}

LogReader::LogReader(const JobView& job, const config::Query& query, Selection selection,
                     Printer& printer, std::string title)
    : job_(job),
      folder_(job.folder),
      query_(query),
      selection_(std::move(selection)),
      input_rank_(job.input_rank),
      printer_(printer),
      title_(std::move(title)),
      events_(job.folder + "/" + kEventsFile),
      messages_(job.folder + "/" + kLauncherLogFile),
      attempt_(query.attempt.value_or(job.attempt)) {
  open(read_starts());
  warn_of_missing_logs();
  if (!query.tail) return;
  for (Stream& stream : streams_) {
    tolerating_errors([&] { stream.file.keep_last(*query.tail); });
    times_.add(stream.key, stream.file.offset().value_or(0));
  }
  tolerating_errors([this] { messages_.keep_last(0); });
}

void LogReader::tolerating_errors(const std::function<void()>& reading) {
  try {
    reading();
  } catch (const std::system_error& error) {
    has_failed_ = true;
    if (!warnings_.insert(error.what()).second) return;
    print_messages(platoon_message("warning: " + config::printable(error.what())).text);
  }
}

void LogReader::warn_of_missing_logs() {
  std::vector<std::string> missing;
  for (const Stream& stream : streams_) {
    std::error_code error;
    if (!std::filesystem::exists(stream.file.path(), error) && !error)
      missing.push_back(stream.name);
  }
  if (known_starts_.empty() && attempt_ < job_.attempt) {
    has_failed_ = true;
    print_messages(
        platoon_message(
            fmt::format("warning: {} does not list the logs of attempt {}; see the folder itself",
                        kEventsFile, attempt_))
            .text);
  }
  if (missing.empty()) return;
  has_failed_ |= missing.size() == streams_.size() && (!query_.follow || job_.is_over());
  print_messages(
      platoon_message(
          fmt::format("warning: {}{} moved or removed", config::printable(missing.front()),
                      missing.size() == 1
                          ? " was"
                          : fmt::format(" and {} were", count_of(missing.size() - 1, "other log"))))
          .text);
}

std::string LogReader::read_news(GrowingFile& file, const char* name) {
  std::string news;
  file.move_to(folder_.path() + "/" + name);
  tolerating_errors([&] { news = file.read(); });
  return news;
}

// Returns the new start events of the chosen attempt, or else of the current and later attempts.
std::vector<StartEvent> LogReader::read_starts() {
  std::vector<std::string> lines = split(unfinished_event_ + read_news(events_, kEventsFile), '\n');
  unfinished_event_ = lines.back();
  lines.pop_back();
  std::vector<StartEvent> starts;
  const auto take = [&](const StartEvent& start) {
    if (query_.attempt && start.attempt > attempt_) {
      has_seen_end_ = true;
    } else if (start.attempt >= attempt_ &&
               known_starts_.emplace(start.attempt, start.rank).second) {
      starts.push_back(start);
    }
  };
  for (const std::string& line : lines) {
    if (const std::optional<StartEvent> event = start_event_of(line)) take(*event);
  }
  for (const StartEvent& start : starts_in_status(job_, query_.attempt.value_or(job_.attempt)))
    take(start);
  has_seen_end_ |= query_.attempt && job_.attempt > attempt_;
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
      times_ = {};
    }
    if (!selection_(start.rank)) continue;
    std::string label = label_of(start.host, start.rank);
    if (!title_.empty()) label.insert(1, title_ + " ");
    for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
      const std::uint32_t id = printer_.unused_stream();
      printer_.show(OpenStream{id, fd, label, start.host});
      const std::string& name = fd == STDOUT_FILENO ? start.output : start.error;
      streams_.push_back({id, name, GrowingFile(folder_.path() + "/" + name),
                          start.rank && start.rank == input_rank_, stream_key(start.rank, fd)});
      if (query_.json) streams_.back().json.emplace(job_, start, fd);
      times_.add(streams_.back().key, 0);
    }
  }
}

void LogReader::print_news() {
  std::vector<StartEvent> starts = read_starts();
  // Messages are read before the output and printed after it, so a report follows the output it
  // quotes.
  const std::string messages = query_.attempt ? "" : read_news(messages_, kLauncherLogFile);
  const auto is_of_restart = [this](const StartEvent& start) { return start.attempt > attempt_; };
  const auto restart =
      std::stable_partition(starts.begin(), starts.end(), std::not_fn(is_of_restart));
  open({starts.begin(), restart});
  print_streams();
  print_messages(messages);
  has_printed_messages_ |= !messages.empty();
  if (restart == starts.end()) return;
  open({restart, starts.end()});
  print_streams();
}

void LogReader::print_streams() {
  const std::string folder = folder_.path() + "/";
  for (Stream& stream : streams_) {
    const auto print = [&](std::string_view bytes) {
      if (query_.timestamps || query_.json) return print_with_times(stream, bytes);
      printer_.show(Output{stream.id, without_overdrawn_bars(bytes)});
    };
    bool has_news = false;
    stream.file.move_to(folder + stream.name);
    tolerating_errors([&] { has_news = stream.file.read(print); });
    if (!has_news && stream.may_prompt) printer_.show(ShowUnfinished{stream.id});
    // Held any longer, an unfinished line would come after the other logs.
    if (!query_.follow) end_line(stream);
  }
}

void LogReader::print_with_times(Stream& stream, std::string_view bytes) {
  const auto print = [&](std::optional<std::time_t> time, std::string_view part) {
    if (stream.json) return printer_.print_data(stream.json->feed(part, time));
    if (!time && !std::exchange(has_told_of_missing_times_, true)) {
      print_messages(platoon_message("warning: lines whose time is not on record get dashes; an "
                                     "earlier release wrote them, or their log has been changed")
                         .text);
    }
    printer_.set_time(stream.id, time);
    printer_.show(Output{stream.id, without_overdrawn_bars(part)});
  };
  const std::optional<std::int64_t> end = stream.file.offset();
  if (!end) return print(std::nullopt, bytes);
  tolerating_errors(
      [this] { times_.catch_up(folder_.path() + "/" + attempt_folder(attempt_) + kTimesFile); });
  times_.split(stream.key, stream.file.path(), *end - std::ssize(bytes), bytes, print);
}

void LogReader::print_messages(const std::string& messages) {
  if (title_.empty()) return printer_.show(Say{messages});
  for (std::string& message : split_messages(messages)) {
    if (begins_with(message, "")) message.insert(std::strlen(kMessagePrefix), title_ + ": ");
    printer_.show(Say{message});
  }
}

void LogReader::end_line(Stream& stream) {
  if (stream.json) printer_.print_data(stream.json->finish());
  printer_.show(EndLine{stream.id});
}

void LogReader::finish() {
  for (Stream& stream : std::exchange(streams_, {})) end_line(stream);
}

void LogReader::print_report(const std::string& start) {
  if (has_printed_messages_) return;
  GrowingFile whole(messages_.path());
  const std::vector<std::string> messages = split_messages(read_news(whole, kLauncherLogFile));
  const auto last = std::find_if(messages.rbegin(), messages.rend(),
                                 [&](const std::string& one) { return begins_with(one, start); });
  if (last != messages.rend()) print_messages(*last);
}

void LogReader::print_closing_messages() {
  if (has_printed_messages_) return;
  JobView job = job_;
  job.folder = folder_.path();
  print_messages(closing_messages(job));
}

std::chrono::milliseconds LogReader::interval() const {
  return std::chrono::milliseconds(std::clamp<std::size_t>(2 * streams_.size(), 50, 2000));
}

}  // namespace platoon::launcher::watch
