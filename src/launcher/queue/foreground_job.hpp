#pragma once

// A `platoon run` that chooses its GPUs or waits for them while the user watches. It needs no queue
// process: it waits in the job process, and then becomes the job.

#include "base/children.hpp"
#include "launcher/exit_code.hpp"
#include "launcher/queue/launch.hpp"
#include "launcher/queue/linger_client.hpp"
#include "launcher/terminal/console.hpp"

namespace platoon::launcher {

// `lingering` may be null.
ExitCode wait_and_run(EventLoop& loop, Children& children, Console& console, Launch launch,
                      LingerClient* lingering);

}  // namespace platoon::launcher
