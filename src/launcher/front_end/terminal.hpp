#pragma once

#include <string>
#include <tuple>

namespace platoon::launcher {

// One line at the foot of the terminal, which the next replaces. Empty text clears it.
struct StatusLine {
  std::string text;
  static auto fields(auto& self) { return std::tie(self.text); }
};

struct Question {
  std::string text;
  bool is_secret = false;
  static auto fields(auto& self) { return std::tie(self.text, self.is_secret); }
};

struct Answer {
  bool is_given = false;
  std::string text;
  static auto fields(auto& self) { return std::tie(self.is_given, self.text); }
};

// Whether somebody is there to answer questions. The first call decides, so the job process, which
// leaves the terminal, knows if that call comes before the fork.
bool has_terminal();

// The front end's dealings with the terminal itself.
class Terminal {
 public:
  // Does nothing unless standard error is a terminal with this process in its foreground.
  void show(const StatusLine& line);
  void clear_status() { show({}); }

  // Blocks until a line is typed, or the peer of the socket `job` has gone.
  Answer ask(const Question& question, int job);

 private:
  bool shows_status_ = false;
};

}  // namespace platoon::launcher
