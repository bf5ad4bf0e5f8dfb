#pragma once

// Reads the stacks of a Python process by running py-spy, which neither pauses the process nor
// needs its GIL.

#include <string>
#include <vector>

#include "link/stacks.hpp"

namespace platoon::stacks {

struct PythonThread {
  int tid = 0;  // 0 where py-spy cannot tell, as before Python 3.11
  link::ThreadStack stack;
};

// Whether `path` is Python's executable or its library.
bool is_interpreter(std::string_view path);

// The main thread comes first. Throws std::runtime_error with the reason.
std::vector<PythonThread> read_python_threads(const std::string& py_spy, int pid);

}  // namespace platoon::stacks
