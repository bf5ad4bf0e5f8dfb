#pragma once

// Shows a sweep's progress and its summary, for `sweep`, `attach` and `wait`. launching.hpp
// declares the form for a sweep that this command has queued.

#include "launcher/watch/known_job.hpp"

namespace platoon::launcher {

// Returns when the sweep is over. A signal ends this process, and leaves the sweep running.
void follow_sweep(watch::KnownJob& sweep);

// The messages for the end of a sweep that is over.
Say report_on_sweep(const watch::JobView& sweep);

}  // namespace platoon::launcher
