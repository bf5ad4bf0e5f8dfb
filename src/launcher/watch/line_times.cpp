#include "launcher/watch/line_times.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <limits>

#include <fmt/core.h>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace platoon::launcher {
namespace {

constexpr const char* kTimesVersion = "1";
constexpr std::size_t kFieldsOfMark = 7;

std::uint32_t short_hash(std::string_view bytes) {
  return static_cast<std::uint32_t>(fnv_hash(bytes));
}

bool log_has_bytes_of(const Fd& log, const TimeMark& mark) {
  std::string bytes(mark.hashed_bytes, '\0');
  return ::pread(log.get(), bytes.data(), bytes.size(), mark.offset) == std::ssize(bytes) &&
         short_hash(bytes) == mark.hash;
}

// Whether all the bytes between two marks are still those that followed the first.
bool log_agrees_with(const Fd& log, const TimeMark& mark, const TimeMark* next) {
  if (next == nullptr) return log_has_bytes_of(log, mark);
  // A job that Slurm has requeued counts from 0 again.
  if (next->count != mark.count + 1 && next->count != 0) return false;
  // The size comes first, since the bytes of `next` may arrive at any moment.
  return log_has_bytes_of(log, mark) &&
         (::lseek(log.get(), 0, SEEK_END) == next->offset || log_has_bytes_of(log, *next));
}

}  // namespace

std::string stream_key(std::optional<int> rank, int fd) {
  return (rank ? std::to_string(*rank) : "controller") + (fd == STDOUT_FILENO ? ".out" : ".err");
}

TimeMark mark_of(std::int64_t count, std::time_t time, std::int64_t offset,
                 std::string_view bytes) {
  bytes = bytes.substr(0, std::numeric_limits<std::uint8_t>::max());
  return {count, time, offset, static_cast<std::uint8_t>(bytes.size()), short_hash(bytes)};
}

std::string to_line(const std::string& stream, const TimeMark& mark) {
  return fmt::format("{} {} {} {} {} {} {}\n", kTimesVersion, stream, mark.count, mark.time,
                     mark.offset, mark.hashed_bytes, mark.hash);
}

namespace watch {

void LineTimes::add(const std::string& stream, std::int64_t offset) {
  streams_[stream].read_to = offset;
  // A worker's start can be noticed after its first marks have been passed over.
  file_ = GrowingFile("");
  unfinished_line_.clear();
}

void LineTimes::catch_up(const std::string& path) {
  file_.move_to(path);
  file_.read([this](std::string_view bytes) {
    std::vector<std::string> lines = platoon::split(unfinished_line_.append(bytes), '\n');
    unfinished_line_ = lines.back();
    lines.pop_back();
    for (const std::string& line : lines) take_line(line);
  });
}

void LineTimes::take_line(std::string_view line) {
  const std::vector<std::string> words = platoon::split(line, ' ');
  if (words.size() < kFieldsOfMark || words[0] != kTimesVersion) return;
  const auto stream = streams_.find(words[1]);
  const auto count = parse_number<std::uint32_t>(words[2]);
  const auto time = parse_number<std::time_t>(words[3]);
  const auto offset = parse_number<std::int64_t>(words[4]);
  const auto hashed_bytes = parse_number<std::uint8_t>(words[5]);
  const auto hash = parse_number<std::uint32_t>(words[6]);
  if (stream == streams_.end() || !count || !time || !offset || !hashed_bytes || !hash) return;
  auto& [marks, read_to] = stream->second;
  // The log has been cut or replaced, and what those marks told of is gone.
  while (!marks.empty() && marks.back().offset >= *offset) {
    marks.pop_back();
    read_to = 0;
  }
  if (*offset <= read_to) marks.clear();
  marks.push_back({*count, *time, *offset, *hashed_bytes, *hash});
}

void LineTimes::split(const std::string& stream, const std::string& log, std::int64_t offset,
                      std::string_view bytes, const TakePart& take) {
  std::deque<TimeMark>& marks = streams_[stream].marks;
  const Fd file(::open(log.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  while (!bytes.empty()) {
    while (marks.size() > 1 && marks[1].offset <= offset) marks.pop_front();
    const bool has_mark = !marks.empty() && marks[0].offset <= offset;
    const std::size_t place_of_next = has_mark ? 1 : 0;
    const TimeMark* next = place_of_next < marks.size() ? &marks[place_of_next] : nullptr;
    const std::string_view part = next != nullptr ? bytes.substr(0, next->offset - offset) : bytes;
    const bool is_known = has_mark && log_agrees_with(file, marks[0], next);
    take(is_known ? std::optional(marks[0].time) : std::nullopt, part);
    offset += std::ssize(part);
    bytes.remove_prefix(part.size());
  }
}

}  // namespace watch
}  // namespace platoon::launcher
