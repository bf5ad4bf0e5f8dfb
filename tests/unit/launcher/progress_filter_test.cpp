// Tests which output counts as progress for --stall-timeout.

#include "launcher/job/machine/progress_filter.hpp"

#include <doctest/doctest.h>

namespace platoon::launcher {
namespace {

constexpr std::string_view kOwnReminder =
    "platoon: rank 0 on n1 has waited 60 s in barrier; missing: rank 1 on n2\n";
constexpr std::string_view kHorovodReminder =
    "[12:00: W stall_inspector.cc:107] One or more tensors were submitted to be reduced, and are "
    "waiting for remainder of ranks\nMissing ranks:\n1: [a, b]\n2!: [a]\n";

bool shows_progress(ProgressFilter& filter, std::string_view bytes, std::size_t piece) {
  bool is_progress = false;
  for (std::size_t at = 0; at < bytes.size(); at += piece) {
    is_progress |= filter.take(1, bytes.substr(at, piece));
  }
  return filter.take_unfinished() || is_progress;
}

TEST_CASE("a reminder is no progress, however it is cut, and all other output is") {
  for (const std::size_t piece : {1, 7, 1000}) {
    for (const std::string_view reminder : {kOwnReminder, kHorovodReminder}) {
      ProgressFilter filter;
      for (const std::string other : {"\n", "1 step\n", "waiting for data\n", "\r50%", "."}) {
        CAPTURE(other);
        CHECK_FALSE(shows_progress(filter, reminder, piece));
        CHECK(shows_progress(filter, std::string(reminder) + other, piece));
        CHECK_FALSE(filter.take_unfinished());
      }
      CHECK(shows_progress(filter, "\nstep\n" + std::string(reminder), piece));
    }
  }
}

TEST_CASE("a reminder is known behind a progress bar, and its details only behind it") {
  ProgressFilter filter;
  CHECK(shows_progress(filter, std::string(100'000, '\r'), 1000));
  CHECK_FALSE(shows_progress(filter, kOwnReminder, 1000));
  CHECK(shows_progress(filter, "step\n", 1000));
  CHECK(shows_progress(filter, "1: [0.5]\n", 1000));
}

}  // namespace
}  // namespace platoon::launcher
