#pragma once

// The user's terminal: what it can show, its size and colours, and asking a question on it.

#include <functional>
#include <string>
#include <tuple>

namespace platoon::launcher {

struct Question {
  std::string text;
  bool is_secret = false;
  static auto fields(auto& self) { return std::tie(self.text, self.is_secret); }
};

struct TypedAnswer {
  bool is_given = false;
  std::string text;
  static auto fields(auto& self) { return std::tie(self.is_given, self.text); }
};

// Whether somebody is there to answer questions. The first call's result is kept, so call this
// before forking the job process, which leaves the terminal.
bool has_terminal();

// Whether standard output and error are both screens. The first call's result is kept too.
bool prints_to_screen();

// Blocks until a line is typed, the question is withdrawn, or the peer of the socket `job` has
// gone.
TypedAnswer ask_on_terminal(const Question& question, int job,
                            const std::function<bool()>& is_withdrawn);

// Whether `fd` is a terminal whose cursor can be moved.
bool is_screen(int fd);
bool takes_colour(int fd);
// True unless `fd` is this process's terminal, and another job of the shell has it.
bool is_in_foreground(int fd);
int height_of(int fd);
int width_of(int fd);

// `lines` with every control character but newline and tab as text, so that no path or name in a
// message can command the terminal.
std::string printable_lines(const std::string& lines);

inline constexpr const char* kPlain = "\033[0m";
// `colour` is an SGR code, such as "36".
std::string coloured(const std::string& text, const char* colour);
// Cuts a line that is wider than `width`, and ends it with '>'. A character counts as one column.
std::string cut_to(const std::string& line, int width);
// The same for each of `lines`. The terminal itself cuts what is still too wide.
std::string unwrapped(const std::string& lines, int width);

}  // namespace platoon::launcher
