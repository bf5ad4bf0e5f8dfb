#pragma once

// The messages between the front end and the job process. Both are always the same executable, so
// there is no version.

#include <csignal>
#include <cstdint>
#include <string>
#include <tuple>
#include <variant>

#include "launcher/terminal/tty.hpp"
#include "link/messages.hpp"

namespace platoon::launcher {

// --- To the front end

// A message of Platoon's own, in whole lines.
struct Say {
  std::string text;
  static auto fields(auto& self) { return std::tie(self.text); }
};

inline constexpr const char* kMessagePrefix = "platoon: ";
inline Say platoon_message(const std::string& text) {
  return {kMessagePrefix + printable_lines(text) + "\n"};
}

// Output travels as it was written, and the front end cuts it into lines and labels them. Labels
// can make it many times larger, and this way they never wait in a queue.
struct OpenStream {
  std::uint32_t stream = 0;
  int fd = 0;         // standard output or error
  std::string label;  // before each line, unless empty
  std::string host;   // which gives the label its colour
  static auto fields(auto& self) { return std::tie(self.stream, self.fd, self.label, self.host); }
};

struct Output {
  std::uint32_t stream = 0;
  std::string bytes;
  static auto fields(auto& self) { return std::tie(self.stream, self.bytes); }
};

// Ends the stream's unfinished line, if there is one.
struct EndLine {
  std::uint32_t stream = 0;
  static auto fields(auto& self) { return std::tie(self.stream); }
};

// Prints the stream's unfinished line, which may be a prompt whose writer waits for an answer.
struct ShowUnfinished {
  std::uint32_t stream = 0;
  static auto fields(auto& self) { return std::tie(self.stream); }
};

// Lines at the foot of the terminal, which the next replaces. Empty text clears it.
struct StatusLine {
  std::string text;
  static auto fields(auto& self) { return std::tie(self.text); }
};

// What --watch shows now; see LiveScreen. At q the front end exits, and the job process gets
// SIGHUP.
struct ScreenFrame {
  std::string text;
  static auto fields(auto& self) { return std::tie(self.text); }
};

// From now on, each line begins with the time at which it is printed.
struct ShowTimes {};

// Asks for one link::Input.
struct WantInput {};

// The job no longer needs the front end.
struct Detached {
  std::string job_id;
  static auto fields(auto& self) { return std::tie(self.job_id); }
};

// The job process is about to exit with this code, which a disk that blocks may keep it from doing.
struct Exiting {
  int code = 0;
  static auto fields(auto& self) { return std::tie(self.code); }
};

using ToFrontEnd = std::variant<Say, OpenStream, Output, EndLine, ShowUnfinished, StatusLine,
                                Question, WantInput, Detached, ScreenFrame, ShowTimes, Exiting>;

// --- To the job process

// `platoon stop` counts as SIGTERM.
enum class Sender : std::uint8_t { process, keyboard, slurm, stop, stop_now };

struct Signalled {
  int signal = 0;
  Sender sender = Sender::process;
  static auto fields(auto& self) { return std::tie(self.signal, self.sender); }
};

// The job process exits with this plus the signal that has stopped the job. A message could not say
// that to a front end whose reader has stalled.
inline constexpr int kStoppedBySignal = 128;

// The front end reads no message while it asks, so this signal withdraws a question. Its value is
// the question's number, from 1.
inline constexpr int kWithdrawalSignal = SIGURG;

using ToJob = std::variant<Signalled, TypedAnswer, link::Input>;

// Whether `signal` is passed on to the workers. Every other signal stops the job.
inline bool is_for_workers(int signal) { return signal == SIGUSR1 || signal == SIGUSR2; }

}  // namespace platoon::launcher
