#pragma once

// The packets between the queue process and a launch that runs its own job, but borrows the queue's
// links for it. They pass over a socket of their own, so that a launch without --linger finds out
// at once that nothing lingers.

#include <variant>

#include "launcher/queue/run_protocol.hpp"

namespace platoon::launcher {

// --- From the launch

// For `--linger 0`, which reaches the queues of other executables too. So this stays the first kind
// of packet in every version.
struct EndLingering {};

// Otherwise the first packet. It brings a file with a Borrower.
struct Borrow {};

struct Borrower {
  JobSpec job;
  Environment environment;
  bool can_ask = false;  // it has a terminal for ssh's questions
  static auto fields(auto& self) { return std::tie(self.job, self.environment, self.can_ask); }
};

using FromBorrower = std::variant<EndLingering, Borrow, OpenLink, TypedAnswer>;

// --- To the launch

// The answer to Borrow.
struct Loan {
  bool is_granted = false;
  static auto fields(auto& self) { return std::tie(self.is_granted); }
};

struct HostReached {
  int number = 0;  // of the link
  std::string connection;
  static auto fields(auto& self) { return std::tie(self.number, self.connection); }
};

struct QuestionWithdrawn {};

using ToBorrower =
    std::variant<Loan, HostReached, CarriedLinkEnded, Say, Question, QuestionWithdrawn>;

// Whether --linger has anything to keep there. srun needs no login, and a step that lingered would
// hold the allocation.
inline bool is_worth_keeping(const config::Host& host, const config::Plan& plan) {
  return !host.step && (!host.is_local || !plan.preload.value.empty());
}

inline bool ends_lingering(const config::Plan& plan) {
  return plan.linger.value.count() == 0 && !plan.linger.is_default();
}

}  // namespace platoon::launcher
