"""What Worker and Controller share: their messages and their options."""

from __future__ import annotations

import argparse
import ast
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _arrays, _native
from .._arrays import Array, Operands

# libplatoon names a request with text. Any other request is sent as JSON, after this prefix.
_AS_JSON = "json:"


def _as_builtin(value: object) -> object:
    if not hasattr(value, "tolist"):
        raise TypeError(f"a {type(value).__name__} cannot be sent as JSON")
    return value.tolist()


def to_json(value: object) -> str:
    return json.dumps(value, default=_as_builtin)


def name_of_request(request: object) -> str:
    if isinstance(request, str) and request.isprintable() and not request.startswith(_AS_JSON):
        return request
    return _AS_JSON + to_json(request)


def request_of_name(name: str) -> Any:
    return json.loads(name.removeprefix(_AS_JSON)) if name.startswith(_AS_JSON) else name


def pack_array(array: Array, operands: Operands) -> tuple[_native.View, Sequence[int], str]:
    array = _arrays.value_of(array)
    if _arrays.is_tensor(array):
        array = array.cpu()
    elif isinstance(array, np.ndarray) and array.dtype.char not in "?bhilqBHILQefdFD":
        if array.dtype.hasobject:
            raise TypeError("a minibatch cannot hold Python objects; pad lists of unequal lengths")
        description = repr(np.lib.format.dtype_to_descr(array.dtype))  # type: ignore[no-untyped-call,unused-ignore]
        return operands.read(np.frombuffer(array.tobytes(), np.uint8)), array.shape, description
    view = operands.read(array)
    return view, view.shape, ""


def unpack_array(exposed: _native.Exposed, shape: Sequence[int], description: str) -> Array:
    if not description:
        return _arrays.wrap(exposed, shape)
    dtype = np.lib.format.descr_to_dtype(ast.literal_eval(description))  # type: ignore[no-untyped-call,unused-ignore]
    if dtype.hasobject:
        raise TypeError("a minibatch cannot hold Python objects")
    return np.ndarray(shape, dtype, exposed[0])


def add_port_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--control-port", type=int, default=5567, help="accepted, and not used")
    parser.add_argument("--data-port", type=int, help="accepted, and not used")
    parser.add_argument(
        "--data-hwm", type=int, default=10, help="how many minibatches may wait for a worker"
    )


def pick(args: argparse.Namespace, names: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names.split() if hasattr(args, name)}
