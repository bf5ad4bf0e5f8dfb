#include "launcher/job/report/printed_error.hpp"

#include <algorithm>
#include <span>

#include "base/text.hpp"

namespace platoon::launcher {
namespace {

constexpr std::size_t kQuotedLines = 10;
constexpr std::size_t kQuotedErrorLines = 24;
constexpr std::size_t kQuotedLineBytes = 1000;
// An error that need not end a program counts only if no more lines than this follow it.
constexpr std::size_t kFreshLines = 3;
constexpr std::size_t kNcclLines = 4;

using Phrases = std::span<const std::string_view>;

// All in lower case.
// clang-format off
constexpr std::string_view kOfALostPeer[] = {
    // Sockets, Gloo and PyTorch's store
    "reset by peer", "closed by peer", "closed by remote peer", "broken pipe", "connection refused",
    "connection reset", "connection closed", "connection was likely closed", "failed to recv",
    // NCCL and UCX
    "remote process exited", "ncclremoteerror", "communicator was aborted", "by remote peer",
    // Open MPI
    "occurred in socket closed",
    // libplatoon
    "the job has failed", "ended while others were waiting", "has exited without taking part",
    "has no connection to", "ended while it held the lock", "has ended without",
    "the agent has gone", "the job is stopping",
    // What a stop makes a program say
    "keyboardinterrupt", "systemexit", "got signal", "killed by signal: terminated"};
constexpr std::string_view kOfAnAbort[] = {
    "terminate called", "fatal python error", "' failed.", " panicked at ", "addresssanitizer:",
    "*** an error occurred in "};
constexpr std::string_view kOfAnError[] = {"error:", "fatal:"};
constexpr std::string_view kOfAWarning[] = {"warning:", "[warning]", ": w "};
constexpr std::string_view kOfNccl[] = {"nccl error"};
constexpr std::string_view kOfAChain[] = {
    "during handling of the above exception", "the above exception was the direct cause"};
constexpr std::string_view kOfTheWatchdog[] = {"watchdog caught collective operation timeout"};
// A line needs both phrases, since a download or a data loader times out in much the same words.
constexpr std::pair<std::string_view, std::string_view> kOfACollectiveTimeout[] = {
    {"timed out waiting", "operation to complete"}, {"application timeout", "pair closure"},  // Gloo
    {kOfTheWatchdog[0], ""}, {"nccl operation timed out", ""}, {"timed out", "distbackenderror"},
    {"timed out", "waiting for clients"}, {"wait timeout after", "keys"},  // PyTorch's store
    {"timed out initializing process group", ""},
    {"the group's timeout of", ""}};  // libplatoon
// clang-format on

struct Line {
  std::size_t position;
  std::string_view raw;
  std::string text;  // in lower case, less PyTorch's "[rank3]: "
  bool is_finished;

  bool says(Phrases phrases) const {
    return std::ranges::any_of(
        phrases, [this](std::string_view phrase) { return text.find(phrase) != text.npos; });
  }
  // Whether the line reports a metric, as "validation error: 0.12" does.
  bool gives_an_error_rate() const {
    const std::size_t found = text.find("error: ");
    if (found == text.npos) return false;
    const std::string_view rest = trim(std::string_view(text).substr(found + 6));
    const std::string_view number = rest.substr(0, rest.find_first_not_of("0123456789."));
    return number.size() > 2 && std::ranges::count(number, '.') == 1 && !number.ends_with('.');
  }
  bool tells_of_timeout() const {
    if (text.starts_with("    ")) return false;  // a traceback's line of source
    return std::ranges::any_of(kOfACollectiveTimeout, [this](const auto& phrases) {
      return text.find(phrases.first) != text.npos && text.find(phrases.second) != text.npos;
    });
  }
  bool starts_traceback() const { return text.ends_with("traceback (most recent call last):"); }
};
using Lines = std::vector<Line>;

// Leaves out blank lines, and all that a progress bar has drawn over.
Lines lines_of(std::string_view output) {
  Lines lines;
  for (std::size_t start = 0, end = 0; start < output.size(); start = end + 1) {
    end = std::min(output.find('\n', start), output.size());
    std::string_view raw = output.substr(start, end - start);
    while (raw.ends_with('\r')) raw.remove_suffix(1);
    raw.remove_prefix(raw.rfind('\r') + 1);
    std::string_view text = raw;
    if (const auto close = text.find("]:"); text.starts_with("[rank") && close != text.npos) {
      text.remove_prefix(std::min(close + 3, text.size()));
    }
    if (trim(text).empty()) continue;
    // A progress bar may have begun the line long before, so its end tells when it was written.
    const std::size_t last_byte = raw.data() - output.data() + raw.size() - 1;
    lines.push_back({last_byte, raw, to_lower(text), end < output.size()});
  }
  return lines;
}

// The line that names the exception: the first after the frames, which are indented.
std::size_t message_of(const Lines& lines, std::size_t traceback) {
  std::size_t index = traceback + 1;
  while (index < lines.size() && lines[index].text.starts_with(' ')) ++index;
  return index;
}

// A traceback starts at the frame that caught the exception, so one that nobody caught starts at
// the top of the program.
bool is_uncaught(const Lines& lines, std::size_t traceback) {
  if (traceback + 1 == lines.size()) return false;
  const std::string& frame = lines[traceback + 1].text;
  return frame.ends_with("in <module>") || frame.ends_with("in _run_module_as_main");
}

// Python prints the original exception first, and then those that it led to.
std::size_t start_of_chain(const Lines& lines, std::size_t traceback) {
  std::size_t start = traceback;
  for (std::size_t index = traceback;
       index-- > 0 && start > 0 && lines[start - 1].says(kOfAChain);) {
    if (lines[index].starts_traceback()) start = index;
  }
  return start;
}

bool tells_of_lost_peer(const Lines& lines, std::size_t from, std::size_t count) {
  for (std::size_t index = from; index < std::min(from + count, lines.size()); ++index) {
    if (lines[index].says(kOfAChain)) break;
    if (lines[index].says(kOfALostPeer)) return true;
    // NCCL may call it a system error, and give the reason under "Last error:".
    if (lines[index].says(kOfNccl)) count = index - from + kNcclLines;
  }
  return false;
}

std::optional<PrintedError> last_plain_error_in(const Lines& lines) {
  const auto traceback_at = [&](std::size_t index, bool uncaught) {
    const std::size_t first = start_of_chain(lines, index);
    const std::size_t message = message_of(lines, first);
    // A traceback that the stop cut short was printed after the first failure, so it is a
    // consequence.
    const bool is_cut = message == lines.size() || !lines[message].is_finished;
    return PrintedError{lines[first].position, is_cut || tells_of_lost_peer(lines, message, 1),
                        uncaught};
  };
  std::optional<PrintedError> abort;
  for (std::size_t index = lines.size(); index-- > 0;) {
    // An uncaught traceback wins over an abort that follows it during the exit.
    if (lines[index].starts_traceback() && is_uncaught(lines, index)) {
      return traceback_at(index, true);
    }
    if (lines[index].says(kOfAnAbort)) {
      abort = {lines[index].position, tells_of_lost_peer(lines, index, 3), true};
    }
  }
  if (abort) return abort;

  const std::size_t fresh = lines.size() - std::min(lines.size(), kFreshLines);
  for (std::size_t index = lines.size(); index-- > 0;) {
    if (lines[index].starts_traceback() && message_of(lines, index) >= fresh) {
      return traceback_at(index, false);
    }
  }
  for (std::size_t index = fresh; index < lines.size(); ++index) {
    const bool lost_peer = lines[index].says(kOfALostPeer) || lines[index].tells_of_timeout();
    if (lost_peer || (lines[index].says(kOfAnError) && !lines[index].gives_an_error_rate())) {
      return PrintedError{lines[index].position, lost_peer, false};
    }
  }
  return std::nullopt;
}

// NCCL's watchdog prints long before the process aborts, and many other lines follow.
std::optional<PrintedError> last_error_in(const Lines& lines) {
  std::optional<PrintedError> error = last_plain_error_in(lines);
  for (const Line& line : lines) {
    const bool is_of_error = error && line.position >= error->position;
    if (is_of_error && line.says(kOfAChain)) break;
    if (!line.says(kOfTheWatchdog) && !(is_of_error && line.tells_of_timeout())) continue;
    return PrintedError{error ? error->position : line.position, true, error && error->uncaught,
                        true};
  }
  return error;
}

std::string shortened(std::string_view line) {
  if (line.size() <= kQuotedLineBytes) return std::string(line);
  std::size_t cut = kQuotedLineBytes;
  while (cut > kQuotedLineBytes - 3 && (line[cut] & 0xC0) == 0x80) --cut;
  return std::string(line.substr(0, cut)) + "...";
}

}  // namespace

std::optional<PrintedError> find_error(std::string_view output) {
  return last_error_in(lines_of(output));
}

std::string timeout_line_of(std::string_view output) {
  const Lines lines = lines_of(output);
  const auto found = std::ranges::find_if(lines, &Line::tells_of_timeout);
  return found == lines.end() ? "" : shortened(found->raw);
}

std::vector<std::string> lines_to_quote(std::string_view output) {
  const Lines lines = lines_of(output);
  std::size_t first = lines.size() - std::min(lines.size(), kQuotedLines);
  std::size_t end = lines.size();
  if (const auto error = last_error_in(lines); error && error->uncaught) {
    first = std::ranges::find(lines, error->position, &Line::position) - lines.begin();
    // Of a long traceback, keep the message and the frames next to it.
    const std::size_t message = lines[first].starts_traceback() ? message_of(lines, first) : first;
    end = std::min(end, std::max(first + kQuotedErrorLines, message + kFreshLines));
  }
  std::vector<std::string> quoted;
  if (end - first > kQuotedErrorLines) {
    quoted = {shortened(lines[first].raw), "  ..."};
    first = end - kQuotedErrorLines + quoted.size();
  }
  for (; first < end; ++first) quoted.push_back(shortened(lines[first].raw));
  return quoted;
}

std::string error_message_of(std::string_view output) {
  const Lines lines = lines_of(output);
  const std::optional<PrintedError> error = last_error_in(lines);
  std::string message;
  for (std::size_t index = 0; index < lines.size(); ++index) {
    const Line& line = lines[index];
    const std::size_t from_end = lines.size() - index;
    // A library's farewell can follow an error that the program caught and printed itself.
    const bool is_last = from_end <= (line.says(kOfAnError) ? kQuotedLines : kFreshLines);
    const bool is_frame = line.text.starts_with("  file \"") || line.text.starts_with("    ");
    const bool is_warning = line.says(kOfAWarning) || line.text.starts_with("warning");
    if (is_frame || is_warning || !(error ? line.position >= error->position : is_last)) continue;
    message += shortened(line.raw) + "\n";
  }
  return message;
}

}  // namespace platoon::launcher
