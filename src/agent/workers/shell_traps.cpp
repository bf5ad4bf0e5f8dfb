#include "agent/workers/shell_traps.hpp"

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <string_view>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace platoon::agent {
namespace {

// How far `process`, a folder of /proc, has read the file on its descriptor `fd`.
std::size_t offset_of(const std::string& process, int fd) {
  const std::string info = read_file_or_empty(process + "/fdinfo/" + std::to_string(fd), 4096);
  const std::string first_line = split(info, '\n').front();  // as in "pos:\t120"
  return parse_number<std::size_t>(split(first_line, '\t').back()).value_or(0);
}

// The shell's arguments, which hold the text of -c, and what it has read of its script file. bash
// reads no further than the command that it runs.
std::string script_of(const ProcessNode& shell) {
  namespace fs = std::filesystem;
  // Shells keep the file open on a descriptor above those that scripts may use.
  constexpr int kLeastPrivateFd = 10;
  constexpr std::size_t kLongestScript = std::size_t{1} << 20;
  std::string text = join(shell.arguments, "\n");
  const std::string process = "/proc/" + std::to_string(shell.pid);
  std::error_code error;
  for (fs::directory_iterator entry(process + "/fd", error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code closed;
    const int fd = parse_number<int>(entry->path().filename().native()).value_or(0);
    if (fd < kLeastPrivateFd || !fs::is_regular_file(entry->path(), closed)) continue;
    text +=
        "\n" + read_file_or_empty(entry->path(), kLongestScript).substr(0, offset_of(process, fd));
  }
  return text;
}

// Takes one command from the start of `text`, and returns its words without their quotes.
std::vector<std::string> take_shell_command(std::string_view& text) {
  std::vector<std::string> words(1);
  char quote = 0;
  for (; !text.empty(); text.remove_prefix(1)) {
    const char c = text.front();
    if (c == '\\' && quote != '\'' && text.size() > 1) {
      text.remove_prefix(1);
      if (text.front() != '\n') words.back() += text.front();
    } else if (quote == 0 ? c == '\'' || c == '"' : c == quote) {
      quote = quote == 0 ? c : '\0';
    } else if (quote == 0 && std::string_view("\n;&|)#").find(c) != std::string_view::npos) {
      break;
    } else if (quote == 0 && (c == ' ' || c == '\t')) {
      words.emplace_back();
    } else {
      words.back() += c;
    }
  }
  std::erase(words, "");
  return words;
}

bool names_signal(const std::string& word, int signal) {
  const std::string name = signal == SIGINT    ? "int"
                           : signal == SIGTERM ? "term"
                           : signal == SIGUSR1 ? "usr1"
                                               : "usr2";
  return to_lower(word) == name || to_lower(word) == "sig" + name || word == std::to_string(signal);
}

// The last `trap` that names the signal decides. The text between the traps is not parsed, so that
// a stray quote in a here-document hides none of them.
bool sets_trap(std::string_view script, int signal) {
  bool is_set = false;
  for (std::size_t at = script.find("trap "); at != script.npos; at = script.find("trap ")) {
    const std::string_view before = script.substr(0, at);
    const bool is_comment = trim(before.substr(before.rfind('\n') + 1)).starts_with('#');
    const bool starts_word = at == 0 || before.find_last_of(" \t\n;&|(") == at - 1;
    if (is_comment || !starts_word) {
      script.remove_prefix(std::min(script.find('\n', at), script.size()));
      continue;
    }
    script.remove_prefix(at);
    std::vector<std::string> words = take_shell_command(script);
    std::erase(words, "--");
    const auto is_it = [signal](const std::string& word) { return names_signal(word, signal); };
    if (std::ranges::any_of(words, is_it)) is_set = words[1] != "-" && !is_it(words[1]);
  }
  return is_set;
}

}  // namespace

bool has_trap(const ProcessNode& shell, int signal) {
  if (!shell.catches(signal)) return false;
  const bool catches_all = shell.catches(SIGILL);
  if (signal != SIGINT && !catches_all) return true;
  // A subshell has its parent's script, but none of its traps.
  return !shell.is_fork && sets_trap(script_of(shell), signal);
}

}  // namespace platoon::agent
