"""Pickles a call, and its results, so that what a notebook defines works on both sides."""

import inspect
import io
import linecache
import marshal
import os
import pickle
import site
import sys
import types
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cloudpickle

# The classes that a rank has got by value, each with its id in the caller.
Classes = dict[type, int]

_sent_classes: weakref.WeakValueDictionary[int, type] = weakref.WeakValueDictionary()


def _sent_class(key: int) -> type:
    return _sent_classes[key]


def _without_init(cls: type[BaseException], args: tuple[Any, ...]) -> BaseException:
    return cls.__new__(cls, *args)


class _Pickler(cloudpickle.CloudPickler):
    def __init__(self, file: io.BytesIO, classes: Classes) -> None:
        super().__init__(file)
        self._classes = classes
        self.by_value: list[Any] = []

    def reducer_override(self, value: Any) -> Any:
        # cloudpickle would replace the methods of the caller's class with copies, which no longer
        # see the caller's global variables.
        if isinstance(value, type) and value in self._classes:
            return _sent_class, (self._classes[value],)
        # From 3.1.3 cloudpickle drops the file's name, which tracebacks and stacks need.
        if isinstance(value, types.CodeType):
            return marshal.loads, (marshal.dumps(value),)
        # pickle would call such a class with the arguments that it has given to its base class.
        if (
            isinstance(value, BaseException)
            and inspect.isfunction(type(value).__init__)
            and type(value).__reduce__ is BaseException.__reduce__
        ):
            return _without_init, (type(value), value.args), vars(value)
        reduced = super().reducer_override(value)
        if reduced is not NotImplemented and isinstance(value, type | types.FunctionType):
            self.by_value.append(value)
        return reduced


def dumps(value: object, classes: Classes) -> bytes:
    """For a rank. The caller reads it with `pickle.loads`."""
    file = io.BytesIO()
    _Pickler(file, classes).dump(value)
    return file.getvalue()


def dump_call(function: Callable[..., object], args: Sequence[object]) -> bytes:
    """Three pickles, of which the later ones refer to the objects of the earlier."""
    file = io.BytesIO()
    pickler = _Pickler(file, {})
    pickler.dump((_own_import_paths(), sys.argv))
    pickler.dump((function, args))

    classes = {id(one): one for one in pickler.by_value if isinstance(one, type)}
    _sent_classes.update(classes)
    sent = set(map(id, pickler.by_value))
    main = vars(sys.modules["__main__"]).copy()  # other threads may add to it
    names = {name: one for name, one in main.items() if id(one) in sent}
    files = {one.__code__.co_filename for one in pickler.by_value if inspect.isfunction(one)}
    pickler.dump((classes, names, {name: linecache.getlines(name) for name in files}))
    return file.getvalue()


def load_call(file: io.BytesIO) -> tuple[Callable[..., object], Sequence[object], Classes]:
    unpickler = pickle.Unpickler(file)
    (first, last), sys.argv = unpickler.load()
    sys.path[:] = dict.fromkeys(map(os.path.abspath, [*first, *sys.path, *last]))
    function, args = unpickler.load()
    classes, names, sources = unpickler.load()
    # There the plain pickle of torch.save and of a data loader's processes looks for them.
    vars(sys.modules["__main__"]).update(names)
    # For tracebacks, and for compilers that read a function's source, such as Triton.
    for name, lines in sources.items():
        if lines:
            linecache.cache[name] = (sum(map(len, lines)), None, lines, name)
    return function, args, {cls: key for key, cls in classes.items()}


def _own_import_paths() -> tuple[list[str], list[str]]:
    """What a worker's Python would lack, such as the script's folder: the entries of sys.path
    before the standard library, and those after it.

    One within the working folder is also given from there, since a worker's may lie elsewhere.
    """
    library = Path(os.__file__).parent
    installed = [str(library), *site.getsitepackages(), site.getusersitepackages()]
    inherited = [Path(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    first: list[str] = []
    last: list[str] = []
    paths = first
    for path in (Path(entry).absolute() for entry in sys.path):
        if path == library:
            paths = last
        if not path.exists() or any(path.is_relative_to(folder) for folder in installed):
            continue
        if path.is_relative_to(Path.cwd()):
            paths.append(str(path.relative_to(Path.cwd())))
        if path not in inherited:
            paths.append(str(path))
    return first, last
