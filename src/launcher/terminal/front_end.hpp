#pragma once

#include <functional>

#include "base/fd.hpp"

namespace platoon::launcher {

// Forks `job` into a POSIX session of its own, away from the terminal's signals, and stays behind
// to print its output and pass signals on. Call it before there are threads. Returns the job's exit
// code; after a signal it waits for the job to clean up and then dies of that signal. It exits
// at once if the job detaches.
int run_behind_front_end(const std::function<int(Fd front_end)>& job);

}  // namespace platoon::launcher
