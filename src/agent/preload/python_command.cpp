#include "agent/preload/python_command.hpp"

#include <algorithm>
#include <filesystem>
#include <stdexcept>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace platoon::agent {
namespace {

constexpr std::size_t kLongestFirstLine = 256;  // as in the kernel

std::string last_part_of(const std::string& path) { return std::filesystem::path(path).filename(); }

// Empty unless the file is a script.
std::string interpreter_line_of(const std::string& path) {
  const std::string start = read_file_or_empty(path, kLongestFirstLine);
  return start.starts_with("#!") ? std::string(trim(split(start.substr(2), '\n').front())) : "";
}

// Does what the kernel and `env` would do.
void apply_interpreter_line(const SpawnRequest& worker, PythonCommand& command) {
  const std::string line = interpreter_line_of(worker.path);
  if (line.empty()) return;
  const std::size_t gap = std::min(line.find_first_of(" \t"), line.size());
  const std::string program = line.substr(0, gap);
  const std::string argument(trim(line.substr(gap)));
  command.words.front() = worker.path;
  if (!argument.empty()) command.words.insert(command.words.begin(), argument);
  if (last_part_of(program) == "env") {
    command.path =
        find_program(argument, value_of(worker.environment, "PATH"), worker.folder).value_or("");
  } else {
    command.path = program;
    command.words.insert(command.words.begin(), program);
  }
}

// Takes one word of options, such as -uWerror or -um, and perhaps the word after it.
void take_options(PythonCommand& command, std::size_t& next) {
  const std::string& word = command.words[next++];
  const std::size_t last = word.find_first_not_of("bBdEIOPqRsSuv", 1);
  if (last == std::string::npos) return command.interpreter.push_back(word);
  const std::string option{'-', word[last]};
  const bool is_attached = last + 1 < word.size();
  const bool takes_value = option == "-c" || option == "-m" || option == "-W" || option == "-X";
  if (!takes_value || (!is_attached && next == command.words.size())) {
    throw std::runtime_error("Python's option " + word + " needs a process of its own");
  }
  if (last > 1) command.interpreter.push_back(word.substr(0, last));
  const std::string value = is_attached ? word.substr(last + 1) : command.words[next++];
  if (option == "-W" || option == "-X") {
    command.interpreter.insert(command.interpreter.end(), {option, value});
  } else {
    command.mode = option;
    command.target = value;
  }
}

}  // namespace

PythonCommand python_command_of(const SpawnRequest& worker) {
  PythonCommand command{.path = worker.path, .words = worker.arguments};
  apply_interpreter_line(worker, command);
  if (!last_part_of(command.path).starts_with("python") ||
      !interpreter_line_of(command.path).empty()) {
    throw std::runtime_error(last_part_of(worker.path) +
                             " is not Python, or is a wrapper around it; put the interpreter "
                             "itself first in the command");
  }
  command.interpreter = {command.words.front()};
  std::size_t next = 1;
  while (command.mode.empty()) {
    if (next == command.words.size() || command.words[next] == "-") {
      throw std::runtime_error("Python reads its program from standard input; give it a file");
    }
    if (command.words[next].starts_with('-')) {
      take_options(command, next);
    } else {
      command.mode = "script";
      command.target = command.words[next++];
    }
  }
  command.arguments.assign(command.words.begin() + static_cast<long>(next), command.words.end());
  return command;
}

}  // namespace platoon::agent
