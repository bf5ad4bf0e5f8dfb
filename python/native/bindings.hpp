#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <optional>

namespace platoon::python {

namespace nb = nanobind;

// Releases the GIL.
class GilRelease {
 public:
  GilRelease() = default;
  GilRelease(const GilRelease&) = delete;
  // Before 3.14, an interpreter that is exiting ends a daemon thread here by unwinding it, which
  // would abort the process.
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

// This thread's Python error is set. It is no std::exception, so the library lets it through.
struct PythonErrorSet {};

// Python runs signal handlers on its main thread alone.
inline void check_signals() {
  if (::gettid() != ::getpid()) return;
  const nb::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() != 0) throw PythonErrorSet();
}

// Seconds, or None for ever.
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
