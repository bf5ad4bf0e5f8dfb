"""Imports modules in the fork server, and watches for whatever a fork would get wrong."""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import importlib.util
import mmap
import os
import stat
import sys
import time
import types
import warnings
import weakref
from collections.abc import Iterator
from typing import Any

# Variables that Python or a native library reads as it loads, which cannot be observed from here.
NATIVE_PREFIXES = (
    *("PYTHON", "LD_", "GLIBC_", "MALLOC_", "LANG", "LC_", "TZ", "OPENSSL_"),
    *("OMP_", "GOMP_", "KMP_", "MKL_", "OPENBLAS_", "GOTO_", "BLIS_", "NPY_", "DNNL_", "ONEDNN_"),
    *("TORCH_", "PYTORCH_", "ATEN_", "C10_", "GLOG_", "TF_", "XLA_"),
)
READ_ON_USE = ("TORCH_NCCL_",)
# jemalloc, which is part of PyArrow, makes its thread safe for a fork.
HARMLESS_THREADS = ("jemalloc_bg_thd\n",)
# Importing mpi4py.MPI joins the job.
NEVER_LEARNED = ("mpi4py", "__main__", "__mp_main__")
# Among learned imports, this marks a variable that the script has set before the next ones.
VARIABLE_MARK = "="
GPU_FILES = ("/dev/nvidia-uvm", "/dev/kfd", "/dev/dri/")


def open_files() -> dict[int, str]:
    files = {}
    for number in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):  # the listing's own has been closed
            files[int(number)] = os.readlink(f"/proc/self/fd/{number}")
    return files


def has_other_threads() -> bool:
    names = []
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(OSError), open(f"/proc/self/task/{thread}/comm") as file:
            names.append(file.read())
    return sum(name not in HARMLESS_THREADS for name in names) > 1


def threads_outlast_a_fork() -> bool:
    """OpenBLAS, for one, ends its threads before each fork and starts them again on demand."""
    if not has_other_threads():
        return False
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        child = os.fork()
    if child == 0:
        os._exit(0)
    os.waitpid(child, 0)
    # A thread that has been joined stays listed for a moment.
    deadline = time.monotonic() + 0.2
    while has_other_threads() and time.monotonic() < deadline:
        time.sleep(0.005)
    return has_other_threads()


def has_started_cuda() -> bool:
    not_initialised = 3
    try:
        driver = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD | os.RTLD_LAZY)
        return bool(driver.cuCtxGetCurrent(ctypes.byref(ctypes.c_void_p())) != not_initialised)
    except (OSError, AttributeError):
        return False


def file_of(module: object) -> str:
    """Asks the module nothing, since a lazy one would start to import."""
    try:
        path = object.__getattribute__(module, "__dict__").get("__file__")
    except AttributeError:
        return ""
    return path if isinstance(path, str) and os.path.isabs(path) else ""


def is_installed(path: str) -> bool:
    is_standard = path.startswith(os.path.dirname(os.__file__) + "/") or "/lib-dynload/" in path
    return is_standard or "/site-packages/" in path or "/dist-packages/" in path


def installed_packages(search_path: list[str]) -> dict[str, int]:
    """The folders in which installers describe each package, and when they were written."""
    packages = {}
    for folder in search_path:
        if is_installed(folder + "/"):
            with contextlib.suppress(OSError), os.scandir(folder) as entries:
                for entry in entries:
                    if entry.name.endswith("-info"):
                        packages[entry.path] = entry.stat().st_mtime_ns
    return packages


def may_learn(name: str) -> bool:
    """A package may have imported the user's own code, to unpickle an object for instance."""
    package = name.partition(".")[0]
    if package in NEVER_LEARNED:
        return False
    if package in sys.modules:
        return True
    spec = importlib.util.find_spec(package)
    return spec is not None and is_installed(spec.origin or "")


class CudaWanted(BaseException):
    """Ends an import before it starts CUDA."""


class Imports:
    def __init__(self, environment: dict[str, str], startup_modules: frozenset[str]) -> None:
        self.learned: set[str] = set()
        self.startup_modules = startup_modules
        self.checked_modules = {*sys.modules, "__mp_main__"}  # multiprocessing's name for __main__
        self.readers: dict[str, str] = {}  # the import that first read each variable
        self.set_by_script: set[str] = set()
        self.reads_scripts_variable = False
        self.temporary_folders: list[Any] = []  # their finalizers
        self.output = {1: b"", 2: b""}
        self.own_files = set(open_files())
        self.files_to_reopen: list[int] = []
        self.wants_cuda = False
        self.started_at = time.time()
        self.temporary_folder = os.path.join(environment.get("TMPDIR", "/tmp"), "")

    def load(self, name: str, is_learned: bool) -> str:
        """Returns why workers can no longer be forked from this process, if that is so."""
        if name.startswith(VARIABLE_MARK):
            self.set_by_script.add(name[1:])
            return ""
        if name in sys.modules or (is_learned and not may_learn(name)):
            return ""
        if is_learned:
            self.learned.add(name)
        known_files = self.own_files | (open_files().keys() - set(self.files_to_reopen))
        try:
            with self.capturing_output(), self.noting_variables(name), self.refusing_cuda():
                __import__(name)
        except CudaWanted:
            pass
        except BaseException as error:
            # The worker's own import of a learned module has failed too, or will.
            if not is_learned or not isinstance(error, Exception):
                said = str(error).strip().partition("\n")[0]
                return (
                    f"`import {name}` failed ({type(error).__name__}: {said}); "
                    "name only installed packages"
                )
        self.keep_temporary_folders()
        flaw = self.find_flaw(known_files)
        return f"`import {name}` {flaw}; leave it out" if flaw else ""

    def keep_temporary_folders(self) -> None:
        """Otherwise the first worker to exit would remove them for all."""
        for finalizer, entry in vars(weakref.finalize)["_registry"].items():
            if entry.atexit and repr(entry.func).startswith("<bound method TemporaryDirectory."):
                entry.atexit = False
                self.temporary_folders.append(finalizer)

    def remove_temporary_folders(self) -> None:
        for finalizer in self.temporary_folders:
            with contextlib.suppress(OSError):
                finalizer()

    def find_flaw(self, known_files: set[int]) -> str:
        if self.reads_scripts_variable:
            return "reads a variable that the script sets"
        files = {number: path for number, path in open_files().items() if number not in known_files}
        has_gpu_file = any(path.startswith(GPU_FILES) for path in files.values())
        if self.wants_cuda or has_gpu_file or has_started_cuda():
            return "starts CUDA or another GPU runtime, which a forked process cannot use"
        if threads_outlast_a_fork():
            return "leaves a thread running, which a forked process would lack"
        self.files_to_reopen = []
        for number, path in files.items():
            mode = os.fstat(number).st_mode
            if stat.S_ISREG(mode):
                self.files_to_reopen.append(number)
            elif not stat.S_ISCHR(mode) and not stat.S_ISDIR(mode):
                return f"leaves a {path.partition(':')[0]} open, which all ranks would share"
        for name in sorted(sys.modules.keys() - self.checked_modules):
            self.checked_modules.add(name)
            if self.may_be_edited(file_of(sys.modules[name])):
                return f"loads {name}, which is not an installed copy and may be edited"
        return ""

    def may_be_edited(self, path: str) -> bool:
        if not path or is_installed(path):
            return False
        # PyTorch writes a module of its own as it loads.
        with contextlib.suppress(OSError):
            is_new = os.stat(path).st_mtime >= self.started_at
            return not (is_new and path.startswith(self.temporary_folder))
        return False

    @contextlib.contextmanager
    def capturing_output(self) -> Iterator[None]:
        held = {}
        for stream in self.output:
            # The C library has this call where Python was built without it.
            held[stream] = os.dup(stream), ctypes.CDLL(None).memfd_create(b"output", 1)
            os.dup2(held[stream][1], stream)
        try:
            yield
        finally:
            sys.stdout.flush()
            sys.stderr.flush()
            ctypes.CDLL(None).fflush(None)
            for stream, (original, capture) in held.items():
                self.output[stream] += os.pread(capture, os.fstat(capture).st_size, 0)
                os.dup2(original, stream)
                os.close(original)
                os.close(capture)

    @contextlib.contextmanager
    def noting_variables(self, reader: str) -> Iterator[None]:
        kind: Any = type(os.environ)
        original = kind.__getitem__

        def get(environment: object, name: str | bytes) -> object:
            caller = sys._getframe(1)
            # A copy of all variables is for a child process, and depends on none in particular.
            is_copy = caller.f_code.co_name in ("copy", "__iter__") and caller.f_globals.get(
                "__name__"
            ) in ("os", "collections.abc")
            if not is_copy and isinstance(name, (str, bytes)):
                self.readers.setdefault(os.fsdecode(name), reader)
                self.reads_scripts_variable |= os.fsdecode(name) in self.set_by_script
            return original(environment, name)

        kind.__getitem__ = get
        try:
            yield
        finally:
            kind.__getitem__ = original

    @contextlib.contextmanager
    def refusing_cuda(self) -> Iterator[None]:
        """Covers the ways in through a PyTorch that is loaded. Others are noticed afterwards."""

        def refuse() -> None:
            self.wants_cuda = True
            raise CudaWanted

        native = vars(sys.modules["torch._C"]) if "torch._C" in sys.modules else {}
        ways: dict[str, object] = {
            name: native[name] for name in ("_cuda_getDeviceCount", "_cuda_init") if name in native
        }
        native.update(dict.fromkeys(ways, refuse))
        try:
            yield
        finally:
            native.update(ways)

    def reader_of(self, variable: str) -> str:
        """What has acted on the server's value of this variable; empty if nothing has."""
        if variable.startswith(NATIVE_PREFIXES) and not variable.startswith(READ_ON_USE):
            return "Python or a library"
        return self.readers.get(variable, "")

    def top_level_names(self) -> set[str]:
        """Those of the modules that a cold start would still have to look for."""
        return sys.modules.keys() - self.startup_modules - set(sys.builtin_module_names)

    def separate_from_server(self) -> None:
        """Gives a worker its own file positions and random state. `random` sees to itself."""
        for number in self.files_to_reopen:
            flags = fcntl.fcntl(number, fcntl.F_GETFL) & ~os.O_NOFOLLOW
            again = os.open(f"/proc/self/fd/{number}", flags)
            os.lseek(again, os.lseek(number, 0, os.SEEK_CUR), os.SEEK_SET)
            os.dup2(again, number, os.get_inheritable(number))
            os.close(again)
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed()
        if generator := getattr(sys.modules.get("torch"), "default_generator", None):
            generator.seed()
        if process := sys.modules.get("multiprocessing.process"):
            process.current_process().authkey = os.urandom(32)
            vars(process)["ORIGINAL_DIR"] = os.getcwd()

    def repeat_output(self) -> None:
        """Writes what the imports have printed, as each worker would have."""
        for stream, output in self.output.items():
            with contextlib.suppress(OSError), open(stream, "wb", closefd=False) as file:
                file.write(output)


class ImportRecorder:
    """A finder that finds nothing. It notes the imports of and by the preloaded packages."""

    def __init__(self, address: int, size: int, packages: list[str]) -> None:
        self.address = address
        self.end = address + size
        self.packages = {name.partition(".")[0] for name in packages}
        self.pid = os.getpid()

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        # importlib.util.find_spec asks too, and imports nothing.
        caller = sys._getframe(1).f_back
        if not caller or caller.f_code.co_name != "_find_and_load_unlocked":
            return
        if name.partition(".")[0] in self.packages or self.is_packages_import(caller):
            self.note(name)

    def note_scripts_variables(self) -> None:
        kind: Any = type(os.environ)
        original = kind.__setitem__

        def set_variable(environment: object, name: str | bytes, value: object) -> None:
            original(environment, name, value)
            caller = sys._getframe(1)
            while caller.f_globals.get("__name__") in ("os", "collections.abc") and caller.f_back:
                caller = caller.f_back
            if name not in noted and not is_installed(caller.f_code.co_filename):
                noted.add(name)
                self.note(VARIABLE_MARK + os.fsdecode(name))

        noted: set[str | bytes] = set()
        kind.__setitem__ = set_variable

    def note(self, name: str) -> None:
        line = name.encode(errors="replace") + b"\n"
        if os.getpid() == self.pid and self.address + len(line) <= self.end:
            self.address += len(line)
            ctypes.memmove(self.address - len(line), line, len(line))

    def is_packages_import(self, frame: types.FrameType | None) -> bool:
        """Whether a preloaded package has caused it, with none of the user's code in between."""
        while frame:
            if str(frame.f_globals.get("__name__")).partition(".")[0] in self.packages:
                return True
            file = frame.f_code.co_filename
            if not file.startswith("<frozen ") and not is_installed(file):
                return False
            frame = frame.f_back
        return False

    def invalidate_caches(self) -> None:
        """Some libraries call this on every finder."""


def record_imports(descriptor: int, packages: list[str]) -> None:
    """Uses the C library's mmap, since Python's would leave the worker an extra descriptor."""
    size = os.fstat(descriptor).st_size
    map_file = ctypes.CDLL(None).mmap
    map_file.restype = ctypes.c_long
    arguments = (0, size, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED, descriptor, 0)
    address = map_file(*map(ctypes.c_long, arguments))
    os.close(descriptor)
    if address != -1:
        recorder = ImportRecorder(address, size, packages)
        recorder.note_scripts_variables()
        sys.meta_path.insert(0, recorder)
