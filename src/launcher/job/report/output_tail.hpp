#pragma once

// Keeps the end of each output stream with its times of arrival, so that a failure report can quote
// a process's error and tell when it was printed.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/event_loop.hpp"
#include "launcher/job/machine/root_cause.hpp"
#include "launcher/job/roster.hpp"

namespace platoon::launcher {

class OutputTail {
 public:
  explicit OutputTail(std::size_t limit) : limit_(limit) {}

  void append(std::string_view bytes, Clock::time_point now);
  // `end` is the end of a stream of that length, whose middle may not have come.
  void skip_to(std::string_view end, std::uint64_t length, Clock::time_point now);
  const std::string& text() const { return text_; }
  // `position` is within `text`.
  Clock::time_point arrival_of(std::size_t position) const;
  Clock::time_point last_arrival() const;
  std::string_view since(Clock::time_point time) const;

 private:
  struct Mark {
    std::uint64_t offset;  // in the whole stream
    Clock::time_point time;
  };

  void drop_a_mark();

  std::size_t limit_;
  std::string text_;
  std::uint64_t total_ = 0;
  std::vector<Mark> marks_;
};

// What a process's two streams tell of its end.
struct FinalOutput {
  std::string_view text;  // within one of the tails
  bool is_standard_error = true;
  std::optional<Symptom> symptom;
  // How long before its end the process last printed, if that is why `text` is empty.
  std::optional<Clock::duration> silence;
};

// Prefers standard error, unless the process went on printing to standard output long after it.
FinalOutput final_output_of(const OutputTail& output, const OutputTail& error);
// The same, less the text that was printed too long before `process` ended to tell why it did.
FinalOutput final_output_of(const OutputTail& output, const OutputTail& error,
                            const Roster::Process& process);

}  // namespace platoon::launcher
