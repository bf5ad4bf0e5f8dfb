#pragma once

// Keeps the errors that the workers of one attempt wrote to TORCHELASTIC_ERROR_FILE.

#include <map>
#include <string>

#include "launcher/job/report/output_tail.hpp"
#include "link/observations.hpp"

namespace platoon::launcher {

class RecordedErrors {
 public:
  // Ignores a file that holds no error.
  void add(ProcessId id, const link::RecordedError& file, Clock::time_point now);

  // Returns the recorded error in place of `printed`, unless `printed` has an uncaught error
  // itself.
  FinalOutput amend(ProcessId id, const FinalOutput& printed) const;

 private:
  struct Error {
    std::string text;
    Clock::time_point at;
  };
  std::map<ProcessId, Error> errors_;
};

}  // namespace platoon::launcher
