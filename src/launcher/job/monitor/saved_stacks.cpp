#include "launcher/job/monitor/saved_stacks.hpp"

#include <unistd.h>

#include <algorithm>
#include <system_error>

#include "launcher/hangs/stacks_text.hpp"
#include "launcher/watch/job_status.hpp"
#include "launcher/watch/utc_time.hpp"

namespace platoon::launcher {
namespace {

// Native frames differ from rank to rank, so they would keep the stacks of many from merging.
constexpr std::ptrdiff_t kRanksWithNativeFrames = 8;
constexpr std::size_t kSavedLines = 400;

}  // namespace

std::string save_stacks(LogFolder& folder, int attempt, const JobStacks& job,
                        const Diagnosis& diagnosis) {
  const auto& blamed = diagnosis.blamed;
  const auto last = blamed.begin() + std::min(std::ssize(blamed), kRanksWithNativeFrames);
  MergedStacks merged = merge_stacks(
      job, diagnosis, [&](int rank) { return std::find(blamed.begin(), last, rank) != last; });
  merged.time = utc_now();
  merged.attempt = attempt;
  const auto write = [&](const char* name, const std::string& text) {
    const Fd file = folder.open_log(attempt_folder(attempt) + name);
    if (::ftruncate(file.get(), 0) != 0 || !write_all(file.get(), text)) throw_errno(name);
  };
  try {
    write(kStacksFile, to_json(merged));
    narrow(
        merged, [](int) { return true; }, /*wants_native=*/false);
    write(kStacksTextFile, as_text(merged, {.lines = kSavedLines}));
  } catch (const std::system_error&) {
    return "";
  }
  return folder.path() + "/" + attempt_folder(attempt) + kStacksTextFile;
}

}  // namespace platoon::launcher
