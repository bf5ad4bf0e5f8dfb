#pragma once

// Splits the user's input into words, as the Python Platoon did with shlex. Each word keeps its
// source, so that an error can point to it.

#include <string>
#include <string_view>
#include <vector>

namespace platoon::config {

// A piece of the user's input that knows where it came from.
struct Word {
  std::string text;
  std::string source;  // as in Setting
  std::string flag;    // the option that it followed, if it is from the command line

  const std::string& where() const { return flag.empty() ? source : flag; }
};

// Throws the Error "WHERE: 'TEXT' PROBLEM".
[[noreturn]] void reject(const Word& word, std::string_view problem);

// Splits as Python's shlex does with the comma as white space: quotes, backslashes and # comments
// count. Nothing splits between brackets, which hold ranges. `line_sources`, if given, has the
// source of each line of the text.
std::vector<Word> split_list(const Word& list, const std::vector<std::string>& line_sources = {});

// Throws Error for a word of a list that is itself a list, as `"a, b"` and `[a, b]` are.
void check_is_one_entry(const Word& word);

// Splits as Python's shlex.split does: a shell's words, with no expansion and no comments.
std::vector<std::string> split_arguments(const Word& arguments);

int parse_worker_count(const Word& word);

// Whether `text` is not empty and has only digits; or only letters, digits and `punctuation`.
bool is_digits(std::string_view text);
bool is_name(std::string_view text, std::string_view punctuation);

}  // namespace platoon::config
