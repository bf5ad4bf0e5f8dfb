#include "launcher/job/machine/progress_filter.hpp"

#include <algorithm>
#include <utility>

namespace platoon::launcher {
namespace {

// Of a line's end, since a reminder may follow a progress bar that has long been redrawing itself.
constexpr std::size_t kJudgedBytes = 4096;

// A line is a reminder if it has both phrases. No looser rule will do: a healthy program also
// repeats itself, and may speak of waiting.
constexpr std::pair<std::string_view, std::string_view> kReminders[] = {
    {"platoon: rank ", " has waited "},
    {"Waiting in store based barrier", "process group"},                  // PyTorch
    {"[c10d]", "retrying"},                                               // its store's client
    {"NCCL INFO", "retrying"},                                            // NCCL and RCCL
    {"One or more tensors were submitted", "waiting for remainder"},      // Horovod
    {"CreateSession still waiting", "for response from worker"},          // TensorFlow
    {"This thread has been waiting for", "may be stuck"},                 // JAX
    {"No available shared memory broadcast block found in", "seconds"}};  // vLLM

bool is_reminder(std::string_view line) {
  return std::ranges::any_of(kReminders, [line](const auto& phrases) {
    return line.find(phrases.first) != line.npos && line.find(phrases.second) != line.npos;
  });
}

// Horovod goes on with "Missing ranks:", and a line such as "1: [name]" for each.
bool continues_reminder(std::string_view line) {
  if (line == "Missing ranks:" || line == "Stalled ranks:") return true;
  const std::size_t end = line.find_first_not_of("0123456789!");
  return end != 0 && end != line.npos && line.substr(end).starts_with(": [") && line.ends_with(']');
}

}  // namespace

bool ProgressFilter::take(link::StreamId stream, std::string_view bytes) {
  LineState& state = streams_[stream];
  const auto extend = [&state](std::string_view more) {
    state.line += more.substr(more.size() - std::min(more.size(), kJudgedBytes));
    state.line.erase(0, state.line.size() - std::min(state.line.size(), kJudgedBytes));
  };
  bool is_progress = false;
  for (std::size_t end = bytes.find('\n'); end != bytes.npos; end = bytes.find('\n')) {
    extend(bytes.substr(0, end));
    state.follows_reminder =
        is_reminder(state.line) || (state.follows_reminder && continues_reminder(state.line));
    is_progress = !state.follows_reminder;
    state.line.clear();
    grown_.erase(stream);
    // One line of progress is enough, so a flood of output costs little.
    bytes.remove_prefix((is_progress ? bytes.rfind('\n') : end) + 1);
  }
  extend(bytes);
  if (!bytes.empty()) grown_.insert(stream);
  return is_progress;
}

bool ProgressFilter::take_unfinished() { return !std::exchange(grown_, {}).empty(); }

}  // namespace platoon::launcher
