#pragma once

// Who has claimed a host's GPUs, and who waits for them. Any user of the host can publish these, so
// their text is untrusted. A change here raises link::kVersion.

#include <chrono>
#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

namespace platoon::link {

// Names a GPU within its host, the same for every user, mask and release.
using GpuKey = std::uint32_t;

inline std::int64_t unix_milliseconds() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::milliseconds>(now).count();
}

// The job behind a claim or a wait. Times are in milliseconds since 1970, by its launcher's clock.
struct Claimant {
  std::string job;   // its id; empty if a GPU is locked and its holder has not said who it is
  std::string name;  // may be cut short
  std::int64_t queued_ms = 0;
  // The agent fills these in.
  std::string user;
  bool is_own = false;  // the user is the agent's

  bool operator==(const Claimant&) const = default;
  static auto fields(auto& self) {
    return std::tie(self.job, self.name, self.queued_ms, self.user, self.is_own);
  }
};

struct Holder {
  Claimant who;
  std::int64_t since_ms = 0;
  std::vector<GpuKey> gpus;

  bool operator==(const Holder&) const = default;
  static auto fields(auto& self) { return std::tie(self.who, self.since_ms, self.gpus); }
};

// Of two users' waiting jobs, the one with the lesser precedence goes first.
struct Precedence {
  int held = 0;              // the GPUs that the user's earlier jobs hold, on all hosts
  std::int64_t turn_ms = 0;  // when one of those jobs last started or ended, or this one was queued

  bool operator==(const Precedence&) const = default;
  static auto fields(auto& self) { return std::tie(self.held, self.turn_ms); }
};

struct Waiter {
  Claimant who;
  Precedence precedence;
  int size = 0;  // the GPUs that it needs, on all hosts
  int runs = 1;  // how many such runs wait
  // The GPUs of this host that no job of a later precedence may take.
  std::vector<GpuKey> wanted;

  bool operator==(const Waiter&) const = default;
  static auto fields(auto& self) {
    return std::tie(self.who, self.precedence, self.size, self.runs, self.wanted);
  }
};

struct Claims {
  std::vector<Holder> holders;
  std::vector<Waiter> waiters;

  bool operator==(const Claims&) const = default;
  static auto fields(auto& self) { return std::tie(self.holders, self.waiters); }
};

}  // namespace platoon::link
