#pragma once

#include <csignal>
#include <cstdint>
#include <string>
#include <tuple>
#include <variant>

#include "launcher/front_end/terminal.hpp"

// The frames between the front end and the job process, which are always the same program.
namespace platoon::launcher {

// --- To the front end

// Platoon's own words, in whole lines.
struct Say {
  std::string text;
  static auto fields(auto& self) { return std::tie(self.text); }
};

// Output travels as it was written and is cut into lines on arrival. Prefixes can make it many
// times larger, and this way they never wait in a queue.
struct OpenStream {
  std::uint32_t stream = 0;
  int fd = 0;  // standard output or error
  std::string prefix;
  static auto fields(auto& self) { return std::tie(self.stream, self.fd, self.prefix); }
};

struct Output {
  std::uint32_t stream = 0;
  std::string bytes;
  static auto fields(auto& self) { return std::tie(self.stream, self.bytes); }
};

// Ends the line that is under way, if there is one.
struct EndLine {
  std::uint32_t stream = 0;
  static auto fields(auto& self) { return std::tie(self.stream); }
};

using ToFrontEnd = std::variant<Say, OpenStream, Output, EndLine, StatusLine, Question>;

// --- To the job process

struct Signalled {
  int signal = 0;
  static auto fields(auto& self) { return std::tie(self.signal); }
};

using ToJob = std::variant<Signalled, Answer>;

// Every other signal stops the job.
inline bool is_for_workers(int signal) { return signal == SIGUSR1 || signal == SIGUSR2; }

}  // namespace platoon::launcher
