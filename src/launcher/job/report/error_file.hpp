#pragma once

#include <map>
#include <string>

#include "launcher/job/report/output_tail.hpp"
#include "link/observations.hpp"

namespace platoon::launcher {

// What the workers of one attempt wrote to TORCHELASTIC_ERROR_FILE.
class RecordedErrors {
 public:
  // Ignores a file that holds no error.
  void add(int rank, const link::RecordedError& file, Clock::time_point now);

  // The recorded error, unless the rank has printed the one that ended it.
  Testimony amend(int rank, const Testimony& printed) const;

 private:
  struct Error {
    std::string text;
    Clock::time_point at;
  };
  std::map<int, Error> errors_;
};

}  // namespace platoon::launcher
