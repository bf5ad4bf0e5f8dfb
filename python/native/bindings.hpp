#pragma once

// What all files of the extension module share: releasing the GIL around the library's waits,
// passing Python's signals through them, and the functions that bind each part.

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <optional>

namespace platoon::python {

namespace nb = nanobind;

// Releases the GIL while it lives.
class GilRelease {
 public:
  GilRelease() = default;
  GilRelease(const GilRelease&) = delete;
  // Before Python 3.14, an exiting interpreter ends a daemon thread here by unwinding its stack,
  // which would abort the process. The thread is parked instead.
  ~GilRelease() {
    try {
      PyEval_RestoreThread(state_);
    } catch (const abi::__forced_unwind&) {
      for (;;) ::pause();
    }
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

using ReleasesGil = nb::call_guard<GilRelease>;

// Thrown when this thread's Python error indicator is set. It is not a std::exception, so the
// library lets it through.
struct PythonErrorSet {};

// The library's interrupt check. It runs Python's signal handlers, which only the main thread does.
inline void check_signals() {
  if (::syscall(SYS_gettid) != ::getpid()) return;
  const nb::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() != 0) throw PythonErrorSet();
}

// A timeout in seconds, or None for no limit.
using Timeout = std::optional<double>;

inline std::chrono::nanoseconds to_duration(Timeout timeout) {
  constexpr double kLongest = 1e9;
  if (!timeout || !(*timeout < kLongest)) return std::chrono::nanoseconds::max();
  return std::chrono::duration_cast<std::chrono::nanoseconds>(
      std::chrono::duration<double>(std::max(*timeout, 0.0)));
}

void bind_collectives(nb::module_& module);
void bind_training(nb::module_& module);

}  // namespace platoon::python
