"""platoon.launch, which runs a function as a job.

    caller ── Unix socket ── relay ── the launcher's controller thread ── proxy ── rank

The caller starts `platoon run`, with this package as the workers' program and `relay.py` as the
job's controller. So pickles travel as a controller's requests do: in memory, encrypted between
hosts, and to none but the job's own processes. A rank makes these requests:

    read      With an offset. Answered with a piece of the call, which is empty at its end.
    write     Adds a piece to what the rank is sending.
    returned  What it has sent is its result.
    failed    What it has sent is a `failures.Failure`.

Each attempt has a new relay, which first sends the caller the attempt's number and its size.
"""

# Of the above and of the pickles. A rank refuses a caller of another version.
VERSION = "1"
# Begins the name of each request. Worker.send_req refuses such names.
REQUEST_PREFIX = "platoon-"
# A request may hold 16 MiB, but the launcher holds a piece for each rank at once.
PIECE_BYTES = 2 << 20
# Is set for a rank and its descendants.
RANK_VARIABLE = "_PLATOON_LAUNCHED"
