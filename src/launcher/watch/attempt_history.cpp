#include "launcher/watch/attempt_history.hpp"

namespace platoon::launcher {
namespace {

constexpr std::size_t kHistoryBytes = 256 << 10;

std::size_t bytes_in_record(const JobStatus::FailedAttempt& attempt) {
  return to_json({.failed_attempts = {attempt}}).size() - to_json({}).size();
}

}  // namespace

void AttemptHistory::add(JobStatus::FailedAttempt attempt) {
  shorten();
  bytes_ += bytes_in_record(attempt);
  attempts_.push_back(std::move(attempt));
}

// Causes tell the most, so the other failures go first, and only then whole attempts. The first
// attempt stays, because its cause often explains all the rest.
void AttemptHistory::shorten() {
  for (JobStatus::FailedAttempt& attempt : attempts_) {
    if (bytes_ <= kHistoryBytes || attempt.failures.size() <= 1) continue;
    bytes_ -= bytes_in_record(attempt);
    attempt.failures.resize(1);
    attempt.failures.shrink_to_fit();
    bytes_ += bytes_in_record(attempt);
  }
  while (bytes_ > kHistoryBytes && attempts_.size() > 1) {
    bytes_ -= bytes_in_record(attempts_[1]);
    attempts_.erase(attempts_.begin() + 1);
  }
}

}  // namespace platoon::launcher
