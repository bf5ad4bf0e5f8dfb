"""PyTorch's monitored_barrier, in which a group's first rank finds out which ranks are missing.

Errors begin with Gloo's words, which scripts look for.
"""

from __future__ import annotations

import datetime
import time
from typing import Any

import torch

from ._torch_team import Team
from .util import PlatoonError

_TAG = -(2**31)  # PyTorch's own back ends refuse negative tags, so no script has this one


def _token() -> list[Any]:
    return [torch.zeros(1, device="cpu")]


def _absent_ranks(group: Any, seconds: float, wait_all_ranks: bool) -> list[int]:
    deadline = time.monotonic() + seconds
    arrivals = {rank: group.recv(_token(), rank, _TAG) for rank in range(1, group.size())}
    absent = []
    for rank, arrival in arrivals.items():
        try:
            # A timeout of zero would mean none.
            arrival.wait(datetime.timedelta(seconds=max(deadline - time.monotonic(), 0.001)))
        except PlatoonError:
            absent.append(rank)
            if not wait_all_ranks:
                break
    return absent


def _monitor(group: Any, team: Team, seconds: float, wait_all_ranks: bool) -> None:
    if seconds <= 0:
        fault = "Rank 0 timed out in monitoredBarrier"
    elif absent := _absent_ranks(group, seconds, wait_all_ranks):
        ranks = ("Ranks " if wait_all_ranks else "Rank ") + ", ".join(map(str, absent))
        fault = f"{ranks} failed to pass monitoredBarrier"
    else:
        for release in [group.send(_token(), rank, _TAG) for rank in range(1, group.size())]:
            release.wait()
        return
    fault += f" in {seconds:g} s; check that every rank calls it, or raise the timeout"
    team.abort(f"gave up: {fault}")
    raise PlatoonError(fault)


def monitored_barrier(group: Any, team: Team, seconds: float, wait_all_ranks: bool) -> None:
    if group.rank() == 0:
        _monitor(group, team, seconds, wait_all_ranks)
        return
    try:
        group.send(_token(), 0, _TAG).wait()
        group.recv(_token(), 0, _TAG).wait()
    except PlatoonError as failure:
        raise PlatoonError(
            f"Rank {group.rank()} successfully reached monitoredBarrier, but received errors "
            f"while waiting for send/recv from rank 0: {failure}"
        ) from None
