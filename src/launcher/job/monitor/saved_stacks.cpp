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

std::string save_stacks(LogWriter& writer, int attempt, const JobStacks& job,
                        const Diagnosis& diagnosis) {
  const auto& blamed = diagnosis.blamed;
  const auto last = blamed.begin() + std::min(std::ssize(blamed), kRanksWithNativeFrames);
  MergedStacks merged = merge_stacks(
      job, diagnosis, [&](int rank) { return std::find(blamed.begin(), last, rank) != last; });
  merged.time = utc_now();
  merged.attempt = attempt;
  const auto has_failed = std::make_shared<bool>(false);
  const auto write = [&](const char* name, std::string text) {
    const std::size_t bytes = text.size();
    writer.post_record(
        [has_failed, name = attempt_folder(attempt) + name,
         text = std::move(text)](LogFolder& folder) {
          try {
            const Fd file = folder.open_log(name);
            *has_failed |= ::ftruncate(file.get(), 0) != 0 || !write_all(file.get(), text);
          } catch (const std::system_error&) {
            *has_failed = true;
          }
        },
        bytes);
  };
  write(kStacksFile, to_json(merged));
  narrow(
      merged, [](int) { return true; }, /*wants_native=*/false);
  write(kStacksTextFile, as_text(merged, {.lines = kSavedLines}));
  if (writer.settle() && *has_failed) return "";
  return writer.path() + "/" + attempt_folder(attempt) + kStacksTextFile;
}

}  // namespace platoon::launcher
