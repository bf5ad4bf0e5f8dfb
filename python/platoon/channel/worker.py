"""Worker, by which a process joins its job and uses collectives, requests and parameters."""

from __future__ import annotations

import argparse
import atexit
import json
import math
import os
import re
import threading
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _arrays, _native
from .._arrays import Array, Operands
from ..collectives import Group
from ..util import EndOfData, PlatoonError
from . import _common, _stop

if TYPE_CHECKING:
    import numpy.typing as npt

    from ..param_sync import ParamSyncRule

__all__ = ["Worker"]


class _Singleton(type):
    _instance: object = None
    _lock = threading.RLock()

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if _Singleton._instance is None:
            with _Singleton._lock:
                if _Singleton._instance is None:
                    _Singleton._instance = super().__call__(*args, **kwargs)
        return _Singleton._instance


class Worker(Group, metaclass=_Singleton):
    """Joins the launcher's job, and waits for the other workers to join.

    Without a launcher, it is a job of one worker. A second call returns the first Worker. The job
    is found through the environment, so the ports and `data_hwm` have no effect. `socket_timeout`
    limits `send_req` and `recv_mb`, in milliseconds.
    """

    def __init__(
        self,
        control_port: int | None = None,
        data_port: int | None = None,
        socket_timeout: float | None = 300000,
        data_hwm: int = 10,
    ) -> None:
        _stop.exit_on_stop()
        self.__native = _native.join()
        super().__init__(self.__native)
        self.__timeout = (
            None if socket_timeout is None or socket_timeout < 0 else socket_timeout / 1000
        )
        self.__central = self.__native.central_parameters()
        self.local_params: list[Array] = []
        #: The central parameters. Across hosts, a snapshot that `lock` and each sync refresh.
        self.shared_params: list[Array] = []
        atexit.register(self.__native.close)

    @property
    def global_rank(self) -> int:
        return self.rank

    @property
    def global_size(self) -> int:
        return self.size

    @property
    def local_rank(self) -> int:
        return self.__native.local_rank

    @property
    def local_size(self) -> int:
        return self.__native.local_size

    @property
    def device_index(self) -> int:
        """The ordinal of its GPU in this process, as torch.cuda.set_device takes it."""
        return self.__native.device_index

    @property
    def device(self) -> str:
        """Such as "cuda1", with the ordinal in this process, or "cpu0"."""
        name = os.environ.get("PLATOON_DEVICE", "cpu")
        if name.startswith(("cpu", "opencl")):
            return name
        family = re.match("rocm|xpu", name)
        return f"{family[0] if family else 'cuda'}{self.device_index}"

    def group(self, ranks: Sequence[int]) -> Group:
        """The group of these global ranks, in this order. Unlike `split`, only they call it."""
        return Group(self.__native.group(ranks))

    def allocate(self, shape: int | Sequence[int], dtype: npt.DTypeLike = np.float32) -> Array:
        """A NumPy array of zeros that the workers of a host reduce without copying it."""
        shape = tuple(np.atleast_1d(shape).tolist())
        memory, _ = self.__native.allocate(math.prod(shape) * np.dtype(dtype).itemsize)
        return memory.view(dtype).reshape(shape)

    def close(self) -> None:
        """Ends this worker's collectives. It is called at exit."""
        self.__native.close()

    def send_req(self, req: Any, info: Any = None) -> Any:
        """Returns the controller's answer. It, `req` and `info` are JSON values."""
        name = _common.name_of_request(req)
        return json.loads(self.__native.request(name, _common.to_json(info), self.__timeout))

    def init_mb_sock(self, port: int | None = None, data_hwm: int = 10) -> None:
        """Has nothing to do: `recv_mb` needs no set-up."""

    def recv_mb(self) -> list[Array]:
        """The next minibatch, as a list of arrays. Raises EndOfData after the last."""
        arrays = self.__native.receive_minibatch(self.__timeout)
        if arrays is None:
            raise EndOfData("the controller has closed its minibatches, and none is left")
        return [_common.unpack_array(*array) for array in arrays]

    def init_shared_params(self, params: Iterable[Array], param_sync_rule: ParamSyncRule) -> None:
        """The first caller's values become the central ones. It does not wait for the others."""
        params = _arrays.as_list(params)
        with Operands() as operands:
            views = operands.read_all(params)
            shapes = [view.shape for view in views]

            def wrap(exposed: list[_native.Exposed]) -> list[Array]:
                return [_arrays.wrap(*pair) for pair in zip(exposed, shapes, strict=True)]

            def update(exposed: list[_native.Exposed]) -> None:
                arrays = wrap(exposed), wrap(self.__central.values())
                lists = [list(side) for side in arrays]
                param_sync_rule.update_params(*lists)
                # A rule may have put new arrays into its lists.
                for array, result in zip(sum(arrays, []), sum(lists, []), strict=True):
                    if result is not array:
                        _arrays.assign(array, result)

            rebase = getattr(param_sync_rule, "_rebase", lambda local: None)
            self.__central.init(views, update, lambda exposed: rebase(wrap(exposed)))
        self.local_params = params
        self.shared_params = wrap(self.__central.values())

    def sync_params(self, synchronous: bool = True) -> None:
        """Applies the rule. With `synchronous=False` it does not take the lock."""
        with Operands() as operands:
            self.__central.sync(operands.write_all(self.local_params), bool(synchronous))

    def copy_to_local(self, synchronous: bool = True) -> None:
        with Operands() as operands:
            self.__central.copy_to_local(operands.write_all(self.local_params), bool(synchronous))

    def copy_to_global(self, synchronous: bool = True) -> None:
        with Operands() as operands:
            self.__central.copy_to_central(operands.read_all(self.local_params), bool(synchronous))

    def lock(self, timeout: float | None = None) -> None:
        """Takes the job's one lock, or raises PlatoonError after `timeout` seconds."""
        if not self.__central.lock(timeout):
            raise PlatoonError(f"rank {self.rank} did not get the lock within {timeout} s")

    def unlock(self) -> None:
        self.__central.unlock()

    @staticmethod
    def default_parser() -> argparse.ArgumentParser:
        """A parser to add your own arguments to."""
        parser = argparse.ArgumentParser(description="A worker of a Platoon job.")
        _common.add_port_options(parser)
        return parser

    @staticmethod
    def default_arguments(args: argparse.Namespace) -> dict[str, Any]:
        """The constructor's keywords, from what that parser returned."""
        return _common.pick(args, "control_port data_port data_hwm")
