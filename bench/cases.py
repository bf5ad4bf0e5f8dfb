"""What is compared."""

from dataclasses import dataclass

MIB = 1 << 20


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    operation: str = "all_reduce"
    hosts: int = 1
    workers: int = 2
    min_bytes: int = 8
    max_bytes: int = 64 * MIB
    options: tuple[str, ...] = ()
    # Has more workers than cores, so nothing is bound and MPI is told to yield.
    crowded: bool = False


CASES = [
    Case("host", "All-reduce, 2 workers"),
    Case("in-place", "All-reduce in place, 2 workers", options=("--in-place",)),
    Case(
        "allocate",
        "All-reduce, 2 workers, `allocate`, from 1 MiB",
        min_bytes=MIB,
        options=("--allocate",),
    ),
    Case("tcp", "All-reduce, 2 hosts over TCP", hosts=2),
    Case("crowded", "All-reduce, 8 workers on 2 cores", workers=8, crowded=True),
    Case("4x2", "All-reduce, 4 hosts of 2 workers on 2 cores", hosts=4, workers=8, crowded=True),
    Case(
        "grouped",
        "200 buffers of 4 KiB, grouped, 2 hosts over TCP",
        hosts=2,
        min_bytes=4096,
        max_bytes=4096,
        options=("--grouped", "200"),
    ),
    Case("broadcast", "Broadcast, 2 workers", operation="broadcast"),
    Case("all-gather", "All-gather, 2 workers", operation="all_gather"),
    Case("reduce-scatter", "Reduce-scatter, 2 workers", operation="reduce_scatter"),
    Case("all-to-all", "All-to-all, 2 workers", operation="all_to_all"),
    Case("tcp-broadcast", "Broadcast, 2 hosts over TCP", operation="broadcast", hosts=2),
    Case("tcp-all-gather", "All-gather, 2 hosts over TCP", operation="all_gather", hosts=2),
    Case(
        "tcp-reduce-scatter",
        "Reduce-scatter, 2 hosts over TCP",
        operation="reduce_scatter",
        hosts=2,
    ),
    Case("tcp-all-to-all", "All-to-all, 2 hosts over TCP", operation="all_to_all", hosts=2),
]

PLATOON, GLOO, SOCKET = "Platoon", "Gloo", "A bare socket"
OPEN_MPI_4, OPEN_MPI_5 = OPEN_MPIS = ("Open MPI 4", "Open MPI 5")
MPICH_4, MPICH_5 = MPICHS = ("MPICH 4", "MPICH 5")
LIBRARIES = (PLATOON, *OPEN_MPIS, *MPICHS, GLOO, SOCKET)

# Microseconds per call, by size.
Times = dict[int, float]
# Each library's times in each round of one case.
Rounds = dict[str, list[Times]]
Samples = dict[str, Rounds]
