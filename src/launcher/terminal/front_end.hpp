#pragma once

// The front end is the process that the user started. It forks the job process, prints what that
// sends, and passes signals and input on to it.

#include <functional>

#include "base/fd.hpp"

namespace platoon::launcher {

// Lets go of the terminal and of a pipeline's pipes, and ignores the signals that only a front end
// should act on.
void leave_terminal();

// Forks `job` into a POSIX session of its own, away from the terminal's signals. Call this before
// there are threads. Returns the job's exit code. After a signal, the front end waits for the job
// to clean up and then dies of that signal. It exits at once if the job detaches.
// `on_killed` runs if a signal has ended the job process, when no other thread is left.
int run_behind_front_end(const std::function<int(Fd front_end)>& job,
                         const std::function<void()>& on_killed = nullptr);

}  // namespace platoon::launcher
