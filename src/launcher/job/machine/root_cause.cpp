#include "launcher/job/machine/root_cause.hpp"

#include <algorithm>
#include <csignal>

namespace platoon::launcher {
namespace {

using namespace std::chrono_literals;

// How much later a cause may be reported than its consequence.
constexpr auto kReportDelay = 1s;
// The same, if the first failure is a lost peer. A host's loss is dated only to within a heartbeat.
constexpr auto kLongReportDelay = 2s;
// Replaces kSlowExit if nothing shows that the first failure was a consequence.
constexpr auto kUsualExit = 5s;

// How strongly a failure points to its own process or host, strongest first.
enum class Evidence {
  own_fault,
  none,
  logged_error,  // by a process that went on until Platoon stopped it
  lost_peer,
};

// The least is the likeliest root cause: the strongest evidence, and then the earliest onset.
struct Assessment {
  Evidence evidence;
  Clock::time_point onset;
  auto operator<=>(const Assessment&) const = default;
};

bool is_process(const ObservedFailure& observed) { return observed.failure.process.has_value(); }

// A large process can take long to die of SIGKILL, so SIGTERM may have been sent meanwhile.
bool killed_from_outside(const ObservedFailure& observed) {
  return observed.failure.status.signal == SIGKILL && observed.signal_sent != SIGKILL;
}

bool failed_unprompted(const ObservedFailure& observed) {
  return observed.signal_sent == 0 || killed_from_outside(observed);
}

Assessment assess(const ObservedFailure& observed) {
  if (!is_process(observed) || killed_from_outside(observed)) {
    return {Evidence::own_fault, observed.at};
  }
  if (observed.symptom && observed.symptom->at + kSlowExit >= observed.at) {
    const Clock::time_point onset = std::min(observed.symptom->at, observed.at);
    if (observed.symptom->lost_peer) return {Evidence::lost_peer, onset};
    const bool was_fatal = observed.symptom->uncaught || observed.signal_sent == 0;
    return {was_fatal ? Evidence::own_fault : Evidence::logged_error, onset};
  }
  if (observed.failure.status.signal == SIGPIPE) return {Evidence::lost_peer, observed.at};
  if (!observed.failure.problem.what.empty()) {
    // The process broke MPI's rules, which is weak evidence if it was being stopped.
    return {observed.signal_sent == 0 ? Evidence::own_fault : Evidence::logged_error, observed.at};
  }
  const bool crashed = observed.failure.status.signal != 0 && observed.signal_sent == 0;
  return {crashed ? Evidence::own_fault : Evidence::none, observed.at};
}

// Whether `other`, though reported later, could have caused `first`.
bool could_have_caused(const ObservedFailure& other, const ObservedFailure& first) {
  // No peer makes a host fail, or sends SIGKILL.
  if (!is_process(first) || killed_from_outside(first)) return false;
  const Assessment of_other = assess(other);
  const bool first_lost_peer = assess(first).evidence == Evidence::lost_peer;
  // `other` ended before the stop reached its host, however late that host reported it.
  if (first_lost_peer && is_process(other) && other.signal_sent == 0) return true;
  if (of_other.onset > first.at + (first_lost_peer ? kLongReportDelay : kReportDelay)) return false;
  if (failed_unprompted(other)) return true;
  // Platoon ended `other`, so the only evidence is an error that it had already printed.
  if (of_other.evidence == Evidence::logged_error) return first_lost_peer;
  if (of_other.evidence != Evidence::own_fault) return false;
  return first_lost_peer || (of_other.onset <= first.at && of_other.onset + kUsualExit >= first.at);
}

}  // namespace

// After an OOM kill, the worker's report says more. Nothing shows that a host was killed if it is
// silent, has given up a paused launcher, or tells of its agent's failure.
bool died_with_host(const ObservedFailure& observed, const ObservedFailure& of_host) {
  const Failure& loss = of_host.failure;
  return killed_from_outside(observed) && !observed.out_of_memory && !is_process(of_host) &&
         loss.host == observed.failure.host && of_host.at <= observed.at + kReportDelay &&
         !loss.is(Problem::Code::no_answer) && !loss.is(Problem::Code::launcher_paused) &&
         !loss.is(Problem::Code::agent_failed);
}

std::vector<Failure> root_cause_first(const std::vector<ObservedFailure>& all) {
  if (all.empty()) return {};
  const ObservedFailure* cause = &all.front();
  for (const ObservedFailure& other : all) {
    if (could_have_caused(other, all.front()) && assess(other) < assess(*cause)) {
      cause = &other;
    }
  }
  for (const ObservedFailure& other : all) {
    if (died_with_host(*cause, other)) cause = &other;
  }
  std::vector<Failure> failures{cause->failure};
  for (const ObservedFailure& other : all) {
    if (&other != cause && failed_unprompted(other)) failures.push_back(other.failure);
  }
  return failures;
}

}  // namespace platoon::launcher
