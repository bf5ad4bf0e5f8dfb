#pragma once

// Reads the Xid errors of NVIDIA's driver from the kernel's log: from /dev/kmsg if this user may
// open that, and otherwise through journalctl, which shows them to the members of some groups.

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "agent/gpus/hardware.hpp"
#include "base/fd.hpp"
#include "link/health.hpp"

namespace platoon::agent {

// Each Xid in the lines of `log`, once.
std::vector<link::Xid> xids_in(std::string_view log);

class XidLog {
 public:
  // Forgets all that has been logged so far.
  void skip_to_end();
  // Gives what has been logged since then, or since the last call. May call back at once.
  void read(const Hardware& hardware, const std::function<void(std::vector<link::Xid>)>& on_done);

 private:
  Fd device_;
  std::optional<std::int64_t> since_ms_;  // since 1970; nothing before `skip_to_end`
};

}  // namespace platoon::agent
