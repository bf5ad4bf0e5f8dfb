"""All-reduce as an operation of PyTensor graphs.

Each function returns a variable like `src`, which holds the elementwise result over all workers.
Gradients are those of the sum of all workers' costs, so every worker must compute them.

`dest` must have the type of `src`, and is not written: to store the result in it, give the function
`updates=[(dest, result)]`. `worker` is the process's one Worker, which is also the default.
"""

from typing import Any

from .channel import Worker

__all__ = ["AllReduceMax", "AllReduceMin", "AllReduceProd", "AllReduceSum"]


def AllReduceSum(src: Any, dest: Any = None, worker: Worker | None = None) -> Any:
    return _all_reduce("sum", src, dest, worker)


def AllReduceProd(src: Any, dest: Any = None, worker: Worker | None = None) -> Any:
    return _all_reduce("prod", src, dest, worker)


def AllReduceMax(src: Any, dest: Any = None, worker: Worker | None = None) -> Any:
    """Workers that tie for the maximum share its gradient equally."""
    return _all_reduce("max", src, dest, worker)


def AllReduceMin(src: Any, dest: Any = None, worker: Worker | None = None) -> Any:
    """Workers that tie for the minimum share its gradient equally."""
    return _all_reduce("min", src, dest, worker)


def _all_reduce(reduction: str, src: Any, dest: Any, worker: Worker | None) -> Any:
    # As in the Python Platoon, this module can be imported without the library.
    import pytensor

    if int(pytensor.__version__.partition(".")[0]) < 3:
        raise ImportError("platoon.ops needs PyTensor 3, which needs Python 3.11 or later")
    from . import _pytensor

    if worker is not None and not isinstance(worker, Worker):
        raise TypeError(f"worker must be a platoon.Worker, not a {type(worker).__name__}")
    result = _pytensor.AllReduce(reduction)(src)
    if dest is not None:
        _pytensor.check_same_type(result, dest)
    return result
