#pragma once

// The queue process, which holds a user's detached jobs while they wait, and is the parent of their
// job processes. The first command that needs it starts it, and it leaves when it has no job.

namespace platoon::launcher {

int queue_process_main();

}  // namespace platoon::launcher
