#include "launcher/job/machine/blame.hpp"

#include <algorithm>
#include <csignal>

namespace platoon::launcher {
namespace {

using namespace std::chrono_literals;

// How far the news of a cause may trail that of its consequence.
constexpr auto kLateNews = 1s;
// The same where the consequence is plain. A host's loss is dated only to within a heartbeat.
constexpr auto kVeryLateNews = 2s;
// In place of kSlowExit, where nothing shows that the first failure was a consequence at all.
constexpr auto kUsualExit = 5s;

// The strongest first.
enum class Evidence {
  own_fault,
  none,
  logged_error,  // by a process that went on until Platoon stopped it
  lost_peer,
};

struct Case {
  Evidence evidence;
  Clock::time_point onset;
  auto operator<=>(const Case&) const = default;
};

bool is_process(const Suspect& suspect) { return suspect.failure.process.has_value(); }

// A large process can take long to die of SIGKILL, so SIGTERM may have been sent meanwhile.
bool killed_from_outside(const Suspect& suspect) {
  return suspect.failure.status.signal == SIGKILL && suspect.signal_sent != SIGKILL;
}

bool failed_unprompted(const Suspect& suspect) {
  return suspect.signal_sent == 0 || killed_from_outside(suspect);
}

Case case_against(const Suspect& suspect) {
  if (!is_process(suspect) || killed_from_outside(suspect)) {
    return {Evidence::own_fault, suspect.at};
  }
  if (suspect.symptom && suspect.symptom->at + kSlowExit >= suspect.at) {
    const Clock::time_point onset = std::min(suspect.symptom->at, suspect.at);
    if (suspect.symptom->lost_peer) return {Evidence::lost_peer, onset};
    const bool was_fatal = suspect.symptom->uncaught || suspect.signal_sent == 0;
    return {was_fatal ? Evidence::own_fault : Evidence::logged_error, onset};
  }
  if (suspect.failure.status.signal == SIGPIPE) return {Evidence::lost_peer, suspect.at};
  if (!suspect.failure.problem.what.empty()) {
    // It broke MPI's rules, which one that was being stopped may well do.
    return {suspect.signal_sent == 0 ? Evidence::own_fault : Evidence::logged_error, suspect.at};
  }
  const bool crashed = suspect.failure.status.signal != 0 && suspect.signal_sent == 0;
  return {crashed ? Evidence::own_fault : Evidence::none, suspect.at};
}

// Whether `other`, though heard of later, could have brought `first` about.
bool could_have_caused(const Suspect& other, const Suspect& first) {
  // No peer makes a host fail, or sends SIGKILL.
  if (!is_process(first) || killed_from_outside(first)) return false;
  const Case against_other = case_against(other);
  const bool first_lost_peer = case_against(first).evidence == Evidence::lost_peer;
  // It ended before the stop reached its host, however late that host tells of it.
  if (first_lost_peer && is_process(other) && other.signal_sent == 0) return true;
  if (against_other.onset > first.at + (first_lost_peer ? kVeryLateNews : kLateNews)) return false;
  if (failed_unprompted(other)) return true;
  // Platoon ended it, so only an error that it had already printed speaks against it.
  if (against_other.evidence == Evidence::logged_error) return first_lost_peer;
  if (against_other.evidence != Evidence::own_fault) return false;
  return first_lost_peer ||
         (against_other.onset <= first.at && against_other.onset + kUsualExit >= first.at);
}

}  // namespace

std::vector<Failure> assign_blame(const std::vector<Suspect>& suspects) {
  if (suspects.empty()) return {};
  const Suspect* cause = &suspects.front();
  for (const Suspect& other : suspects) {
    if (could_have_caused(other, suspects.front()) && case_against(other) < case_against(*cause)) {
      cause = &other;
    }
  }
  std::vector<Failure> failures{cause->failure};
  for (const Suspect& other : suspects) {
    if (&other != cause && failed_unprompted(other)) failures.push_back(other.failure);
  }
  return failures;
}

}  // namespace platoon::launcher
