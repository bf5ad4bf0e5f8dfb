"""The process that answers a job's requests and hands out its minibatches."""

import argparse
import contextlib
import json
import os
import sys
import threading
import traceback
from collections.abc import Iterable
from types import TracebackType
from typing import Any

from .. import _native
from .._arrays import Array, Operands
from ..util import PlatoonError
from . import _common, _stop

__all__ = ["Controller"]


class _Connection:
    """The connection to the job. As `asocket`, it replaces the original Platoon's data socket."""

    def __init__(self, data_hwm: int) -> None:
        self._controller = _native.Controller()
        self._limit_waiting(data_hwm)

    def __reduce__(self) -> tuple[Any, ...]:
        """A child that multiprocessing does not fork, as from Python 3.14, connects afresh."""
        return _Connection, (self._data_hwm,)

    def _limit_waiting(self, data_hwm: int) -> None:
        if data_hwm < 0:
            raise ValueError(f"data_hwm is a number of minibatches, and cannot be {data_hwm}")
        self._controller.open_minibatches(data_hwm or sys.maxsize)
        self._data_hwm = data_hwm

    def close(self, linger: int | None = None) -> None:
        """Ends the data, once every process that sends has called it. No minibatch is lost."""
        self._controller.close_minibatches()


class Controller:
    """Subclass it, define `handle_control`, and call `serve`.

    The launcher starts the workers and connects them, so only `data_hwm` has any effect.
    """

    def __init__(
        self,
        control_port: int | None = 5567,
        data_port: int | None = None,
        data_hwm: int = 10,
        devices: Iterable[str] | None = None,
        experiment_name: str = "",
        log_directory: str = "",
        worker_args: str | None = "",
        multi: bool = False,
    ) -> None:
        _stop.exit_on_stop()
        self.asocket = self.__connection = _Connection(data_hwm)
        self._devices = self.__native.devices
        self._workers = set(range(len(self._devices)))
        self.__fail_job_on_exception()

    def handle_control(self, req: Any, worker_id: int, req_info: Any) -> Any:
        """Returns the answer to Worker.send_req. `worker_id` is the caller's global rank."""
        raise NotImplementedError(f"{type(self).__name__} must define handle_control")

    def serve(self) -> int:
        """Answers requests until all workers have ended. Returns 0, or 1 if the job has failed.

        If `handle_control` raises, this prints the traceback and fails the job.
        """
        try:
            code = self.__native.serve(self.__answer)
        except SystemExit as ending:
            if ending.code:
                _stop.let_script_end()
                self.__fail_job()
            raise
        if code != 0:
            _stop.let_script_end()
        return code

    def init_data(self, port: int | None = None, data_hwm: int = 10) -> None:
        """Lets `data_hwm` minibatches wait for a worker; 0 is no limit."""
        self.__connection._limit_waiting(data_hwm)

    def send_mb(self, arrays: Iterable[Array]) -> None:
        """Sends a list of arrays to the next worker that asks. Blocks while `data_hwm` wait.

        Once all workers have ended or the job has failed, it raises SystemExit, which quietly ends
        the sending thread or process.
        """
        with Operands() as operands:
            packed = [_common.pack_array(array, operands) for array in arrays]
            if not self.__native.send_minibatch(packed):
                raise SystemExit

    @property
    def __native(self) -> _native.Controller:
        return self.__connection._controller

    def __answer(self, name: str, rank: int, info: bytes) -> bytes:
        try:
            request = _common.request_of_name(name)
            return _common.to_json(self.handle_control(request, rank, json.loads(info))).encode()
        except Exception as error:
            _stop.let_script_end()
            traceback.print_exc()
            raise PlatoonError(repr(error)) from None

    def __fail_job(self) -> None:
        """Exiting is not enough: Python would first wait for a child or a thread that sends."""
        with contextlib.suppress(PlatoonError):
            self.__native.fail_job("")

    def __fail_job_on_exception(self) -> None:
        """Makes an uncaught exception in any thread fail the job, or the workers would wait on."""
        report, report_thread, process = sys.excepthook, threading.excepthook, os.getpid()

        def hook(
            kind: type[BaseException], error: BaseException, trace: TracebackType | None
        ) -> None:
            report(kind, error, trace)
            if os.getpid() == process:
                self.__fail_job()

        def thread_hook(ended: threading.ExceptHookArgs) -> None:
            report_thread(ended)
            if os.getpid() == process and ended.exc_type is not SystemExit:
                self.__fail_job()

        sys.excepthook, threading.excepthook = hook, thread_hook

    @staticmethod
    def default_parser() -> argparse.ArgumentParser:
        """A parser of the arguments that the launcher gives a controller, to add your own to."""
        parser = argparse.ArgumentParser(description="The controller of a Platoon job.")
        parser.add_argument("experiment_name", help="given by the launcher")
        parser.add_argument("log_directory", help="given by the launcher")
        hosts = parser.add_mutually_exclusive_group(required=True)
        hosts.add_argument("--single", action="store_true", help="the job has one host")
        hosts.add_argument("--multi", action="store_true", help="the job has several hosts")
        parser.add_argument("-D", "--devices", nargs="+", default=[], help="accepted, and not used")
        parser.add_argument("-w", "--worker-args", help="accepted, and not used")
        _common.add_port_options(parser)
        return parser

    @staticmethod
    def default_arguments(args: argparse.Namespace) -> dict[str, Any]:
        """The constructor's keywords, from what that parser returned."""
        return _common.pick(
            args,
            "control_port data_port data_hwm devices experiment_name log_directory "
            "worker_args multi",
        )
