#pragma once

// What a report shows, as `platoon report --json` prints it and as the page holds it.
// docs/report.md lists the fields. Scripts rely on them, so they are only ever added.

#include <cstdint>

#include "config/json.hpp"
#include "launcher/watch/sweep_view.hpp"

namespace platoon::launcher::report {

// The fields that a job's and a sweep's reports share.
config::Json common_data(const watch::JobView& job, std::int64_t now_ms);

config::Json job_data(const watch::JobView& job, std::int64_t now_ms);
config::Json sweep_data(const watch::SweepView& sweep, std::int64_t now_ms);

}  // namespace platoon::launcher::report
