#pragma once

// Finds the error in the end of a process's output, and picks the lines that a report quotes.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace platoon::launcher {

struct PrintedError {
  std::size_t position = 0;  // of its first line
  bool lost_peer = false;    // these three are as in Symptom
  bool uncaught = false;
  bool timed_out = false;
};

// The error that `output` ends on: a traceback, an abort's message, or a line that says "error:".
std::optional<PrintedError> find_error(std::string_view output);

// The first line that tells of a collective's timeout; empty if there is none.
std::string timeout_line_of(std::string_view output);

// The lines of that error, or else the last lines, cut to a size that a report can show.
std::vector<std::string> lines_to_quote(std::string_view output);

// The lines that state that error, or else the very last ones. They leave out warnings, and the
// frames of a traceback, whose paths and source code can hold any words.
std::string error_message_of(std::string_view output);

}  // namespace platoon::launcher
