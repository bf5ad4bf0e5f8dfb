#include "launcher/job/report/output_tail.hpp"

#include <algorithm>

#include "launcher/job/report/printed_error.hpp"

namespace platoon::launcher {
namespace {

constexpr std::size_t kMaxMarks = 256;
constexpr std::chrono::milliseconds kResolution{1};
// Standard output is often flushed only at exit, after the error on standard error.
constexpr std::chrono::seconds kLateFlush{5};

FinalOutput read_tail(const OutputTail& tail, Clock::time_point end, bool is_standard_error) {
  const auto symptom_in = [&tail](std::string_view text) -> std::optional<Symptom> {
    const std::optional<PrintedError> error = find_error(text);
    if (!error) return std::nullopt;
    const std::size_t position = tail.text().size() - text.size() + error->position;
    return Symptom{tail.arrival_of(position), error->lost_peer, error->uncaught, error->timed_out};
  };
  const std::optional<Symptom> symptom = symptom_in(tail.text());
  if (!symptom || symptom->at + kSlowExit >= end) return {tail.text(), is_standard_error, symptom};
  // An error that the process outlived must not hide what came later.
  const std::string_view later = tail.since(end - kSlowExit);
  return {later, is_standard_error, symptom_in(later)};
}

// How long before its end a process may have printed something that bears on it. A signal strikes
// at once, but for a core dump, whereas an exit can take long.
Clock::duration relevant_time_of(const Roster::Process& process) {
  if (process.was_killed_from_outside()) return std::chrono::seconds(1);
  return process.status->signal != 0 ? kLateFlush : kSlowExit;
}

}  // namespace

void OutputTail::append(std::string_view bytes, Clock::time_point now) {
  if (marks_.empty() || now - marks_.back().time >= kResolution) marks_.push_back({total_, now});
  if (marks_.size() > kMaxMarks) drop_a_mark();
  total_ += bytes.size();
  bytes.remove_prefix(bytes.size() - std::min(bytes.size(), limit_));
  text_.erase(0, text_.size() - std::min(text_.size(), limit_ - bytes.size()));
  text_ += bytes;
}

void OutputTail::skip_to(std::string_view end, std::uint64_t length, Clock::time_point now) {
  if (length <= total_) return;
  if (length - total_ <= end.size()) return append(end.substr(end.size() - (length - total_)), now);
  *this = OutputTail(limit_);
  append(end.substr(end.find('\n') + 1), now);
}

// Drops a mark whose text is gone, or else the one closest in time to the mark before it.
void OutputTail::drop_a_mark() {
  auto dropped = marks_.begin();
  if (marks_[1].offset > total_ - text_.size()) {
    for (auto mark = ++dropped; mark != marks_.end() - 1; ++mark) {
      if (mark->time - mark[-1].time < dropped->time - dropped[-1].time) dropped = mark;
    }
  }
  marks_.erase(dropped);
}

Clock::time_point OutputTail::arrival_of(std::size_t position) const {
  const std::uint64_t offset = total_ - text_.size() + position;
  return std::prev(std::ranges::upper_bound(marks_, offset, {}, &Mark::offset))->time;
}

Clock::time_point OutputTail::last_arrival() const {
  return marks_.empty() ? Clock::time_point::min() : marks_.back().time;
}

std::string_view OutputTail::since(Clock::time_point time) const {
  const auto first = std::ranges::lower_bound(marks_, time, {}, &Mark::time);
  const std::uint64_t length = first == marks_.end() ? 0 : total_ - first->offset;
  return std::string_view(text_).substr(text_.size() - std::min<std::size_t>(length, text_.size()));
}

FinalOutput final_output_of(const OutputTail& output, const OutputTail& error) {
  const Clock::time_point end = std::max(output.last_arrival(), error.last_arrival());
  const FinalOutput of_error = read_tail(error, end, true);
  if (of_error.symptom) return of_error;
  FinalOutput of_output = read_tail(output, end, false);
  // On standard output only an uncaught error counts, such as `2>&1` puts there.
  if (of_output.symptom && of_output.symptom->uncaught) return of_output;
  of_output.symptom.reset();
  return error.last_arrival() + kLateFlush >= end ? of_error : of_output;
}

FinalOutput final_output_of(const OutputTail& output, const OutputTail& error,
                            const Roster::Process& process) {
  FinalOutput found = final_output_of(output, error);
  const bool ended_unprompted =
      process.status && (process.ended_in.signal_sent == 0 || process.was_killed_from_outside());
  if (!ended_unprompted || found.text.empty() || (found.symptom && found.symptom->uncaught))
    return found;
  const Clock::time_point start = process.ended_at - relevant_time_of(process);
  const std::string_view recent = (found.is_standard_error ? error : output).since(start);
  if (recent.size() < found.text.size()) found.text = recent;
  if (!found.text.empty()) return found;
  if (!output.since(start).empty()) return {output.since(start), false, found.symptom};
  found.silence = process.ended_at - std::max(output.last_arrival(), error.last_arrival());
  return found;
}

}  // namespace platoon::launcher
