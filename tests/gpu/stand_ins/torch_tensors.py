"""CUDA tensors for a PyTorch that has none: CPU tensors in the simulator's managed memory.

An operator on them runs on the CPU, once the current stream, and no other, has caught up. The
simulator is shown what it reads and writes, so a wait that is missing is reported as a race.
"""

import atexit
import contextlib
import ctypes
import functools
import inspect
import sys
import threading

import cuda_driver
import torch
import torch.distributed
import torch.utils.dlpack
from torch.utils._mode_utils import no_dispatch
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode
from torch_streams import all_streams, caller_is_pytorch, current_stream, index_of

_pool = cuda_driver.Pool(managed=True)
# Blocks that have been given out through DLPack, and so that simulated work may be using.
_exported = set()
_storage_of = getattr(torch.Tensor, "untyped_storage", None) or torch.Tensor._storage
_to = torch.Tensor.to

_FACTORIES = (
    "arange as_tensor empty empty_like eye full full_like linspace ones ones_like rand rand_like "
    "randint randn randn_like randperm sparse_coo_tensor tensor zeros zeros_like"
)
_FACTORY_METHODS = "new_empty new_full new_ones new_tensor new_zeros"


class _Thread(threading.local):
    # The GPU of the buckets that DDP is making, if it is.
    buckets_index = None


_thread = _Thread()


def _tensors_in(value):
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in _tensors_in(item)]
    return []


def _block_of(tensor):
    if tensor.layout is torch.sparse_coo:
        with no_dispatch():
            tensor = tensor._values()
    if tensor.layout is not torch.strided or type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        return None
    return _pool.blocks.get(_storage_of(tensor).data_ptr())


def blocks_in(value):
    return [block for block in map(_block_of, _tensors_in(value)) if block]


def _index_of(tensor):
    block = _block_of(tensor)
    return block and block.stream.index


@functools.cache
def _scratch(stream):
    return _pool.allocate(1, stream)


def _use(stream, read=(), written=()):
    """Waits until an operator in `stream` could run."""
    for tensors, writes in (read, False), (written, True):
        for tensor in tensors:
            if _block_of(tensor) in _exported and not tensor.is_sparse and tensor.numel():
                to = tensor.data_ptr() if writes else ctypes.addressof(_scratch(stream))
                stream.copy(to, tensor.data_ptr(), 1)
    stream.synchronize()


def _move_into_pool(tensor, stream):
    """For a new tensor, which shares its memory with no other."""
    if tensor.is_sparse:
        parts = [part.clone() for part in (tensor._indices(), tensor._values())]
        for part in parts:
            _move_into_pool(part, stream)
        moved = torch.ops.aten._sparse_coo_tensor_unsafe(*parts, tensor.shape, dtype=tensor.dtype)
        tensor.data = moved._coalesced_(tensor.is_coalesced())
        return
    memory = _pool.allocate(_storage_of(tensor).nbytes(), stream)
    whole = torch.frombuffer(memory, dtype=tensor.dtype)
    _use(stream, written=[whole])
    layout = tensor.shape, tensor.stride()
    whole.as_strided(*layout).copy_(tensor)
    tensor.set_(whole, 0, *layout)


def _note_writes(stream, tensors):
    stream.latest_writes = [
        tensor.data_ptr()
        for tensor in tensors
        if _block_of(tensor) and not tensor.is_sparse and tensor.numel()
    ]


@functools.cache
def _describe(operator):
    """The names of its arguments, those that it writes, and whether it returns new tensors."""
    schema = operator._schema
    written = {one.name for one in schema.arguments if one.alias_info and one.alias_info.is_write}
    makes_tensors = not any(result.alias_info for result in schema.returns)
    return [one.name for one in schema.arguments], written, makes_tensors


def _refuse_mixed_devices(operator, tensors):
    """Only in Platoon's code, since what PyTorch's C++ makes from nothing is on the CPU."""
    if operator is torch.ops.aten.copy_.default:
        return
    frame = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").startswith("torch"):
        frame = frame.f_back
    is_platoon = frame and frame.f_globals.get("__name__", "").startswith("platoon.")
    if is_platoon and any(tensor.dim() and not _block_of(tensor) for tensor in tensors):
        raise RuntimeError(f"{operator} was given tensors of both the CPU and a GPU")


class _Operators(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls):
        return False  # or PyTorch imports its compiler, which takes seconds

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        names, written_names, makes_tensors = _describe(operator)
        tensors = _tensors_in([args, list(kwargs.values())])
        blocks = blocks_in(tensors)
        if "c10d" in operator.__module__:
            if blocks:  # for Gloo, which takes them for the CPU's
                current_stream(blocks[0].stream.index).synchronize()
            return operator(*args, **kwargs)

        index = blocks[0].stream.index if blocks else None
        if not tensors and (kwargs.get("dtype") or torch.float).is_floating_point:
            index = _thread.buckets_index
        if index is None or not (makes_tensors or written_names):
            return operator(*args, **kwargs)

        if len(blocks) < len(tensors):
            _refuse_mixed_devices(operator, tensors)
        given = dict(zip(names, args, strict=False)) | kwargs
        written = _tensors_in([given.get(name) for name in written_names])
        stream = current_stream(index)
        # These look only at their argument's shape.
        is_factory = operator.__name__.startswith("new_") or "_like." in operator.__name__
        _use(stream, [] if is_factory else tensors, written)
        # Writing to a sparse tensor gives it new memory.
        made = [tensor for tensor in written if tensor.is_sparse and _block_of(tensor)]
        result = operator(*args, **kwargs)
        made += _tensors_in(result) if makes_tensors else []
        for tensor in made:
            if not _block_of(tensor):
                _move_into_pool(tensor, stream)
        _note_writes(stream, written + made)
        return result


class _Move(torch.autograd.Function):
    @staticmethod
    def forward(context, tensor, index):
        context.source = _index_of(tensor)
        if context.source is not None:
            _use(current_stream(context.source), [tensor])
        with no_dispatch():
            moved = tensor.detach().clone()
            if index is not None:
                _move_into_pool(moved, current_stream(index))
        return moved

    @staticmethod
    def backward(context, gradient):
        return _moved(gradient, context.source), None


def _moved(tensor, index):
    """To the GPU with that index, or for None to the CPU."""
    return tensor if _index_of(tensor) == index else _Move.apply(tensor, index)


def _is_cuda(device):
    return isinstance(device, int) or (
        isinstance(device, str | torch.device) and torch.device(device).type == "cuda"
    )


def _with_device_argument(factory):
    @functools.wraps(factory)
    def make(*arguments, device=None, **options):
        if device is None:
            return factory(*arguments, **options)
        index = index_of(device) if _is_cuda(device) else None
        tensor = factory(*arguments, device=device if index is None else "cpu", **options)
        if _index_of(tensor) == index:
            return tensor
        return _moved(tensor.detach(), index).requires_grad_(tensor.requires_grad)

    return make


def _tensor_to(self, *arguments, **options):
    target = options.get("device", arguments[0] if arguments else None)
    if isinstance(target, torch.Tensor):
        return _moved(_to(self, *arguments, **options), _index_of(target))
    if target is None or isinstance(target, torch.dtype):
        return _to(self, *arguments, **options)
    if not _is_cuda(target):
        return _moved(_to(self, *arguments, **options), None)
    if "device" in options:
        options["device"] = "cpu"
    else:
        arguments = "cpu", *arguments[1:]
    return _moved(_to(self, *arguments, **options), index_of(target))


def _device_seen_by_caller(tensor):
    """torch.distributed's functions see the GPU, since they treat CUDA tensors differently."""
    module = sys._getframe(2).f_globals.get("__name__")
    if caller_is_pytorch(3) and module != "torch.distributed.distributed_c10d":
        return None
    index = _index_of(tensor)
    return None if index is None else torch.device("cuda", index)


def _record_stream(self, stream):
    block = _block_of(self)
    if block is None or self.is_sparse:
        raise NotImplementedError("record_stream takes dense CUDA tensors only")
    block.users.add(stream)


def _install_methods():
    tensor = torch.Tensor
    device, numpy, tolist, deepcopy = (
        tensor.device,
        tensor.numpy,
        tensor.tolist,
        tensor.__deepcopy__,
    )

    def refuse_numpy(self, **options):
        if _device_seen_by_caller(self) and not options.get("force"):
            raise TypeError("NumPy cannot hold a CUDA tensor; call cpu() first")
        return numpy(self.cpu(), **options)

    def copy_deeply(self, memo):
        if self.requires_grad or not _block_of(self):
            return _moved(deepcopy(self, memo), _index_of(self))
        return memo.setdefault(id(self), self.clone())

    tensor.device = property(lambda self: _device_seen_by_caller(self) or device.__get__(self))
    tensor.is_cuda = property(lambda self: _device_seen_by_caller(self) is not None)
    tensor.is_cpu = property(
        lambda self: not _device_seen_by_caller(self) and device.__get__(self).type == "cpu"
    )
    tensor.to = _tensor_to
    tensor.cpu = lambda self: _moved(self, None)
    tensor.cuda = lambda self, device=None, non_blocking=False: _moved(self, index_of(device))
    tensor.record_stream = _record_stream
    tensor.numpy = refuse_numpy
    tensor.tolist = lambda self: tolist(self.cpu())
    tensor.__deepcopy__ = copy_deeply
    for owner, names in (torch, _FACTORIES), (tensor, _FACTORY_METHODS):
        for name in names.split():
            setattr(owner, name, _with_device_argument(getattr(owner, name)))


def _install_dlpack():
    to_dlpack = torch.utils.dlpack.to_dlpack

    def export(tensor):
        capsule, block = to_dlpack(tensor), _block_of(tensor)
        if block is None:
            return capsule
        _exported.add(block)
        for stream in all_streams():
            stream.show_writes()
        return cuda_driver.label_as_cuda(capsule, block.stream.index)

    torch.utils.dlpack.to_dlpack = export


@contextlib.contextmanager
def _making_buckets(index):
    _thread.buckets_index = index
    try:
        yield
    finally:
        _thread.buckets_index = None


def _install_ddp():
    """DDP's C++ makes its buckets on what it takes for the parameters' device."""
    reducer, ddp = torch.distributed.Reducer, torch.nn.parallel.DistributedDataParallel
    make_reducer, rebuild, make_ddp = reducer.__init__, reducer._rebuild_buckets, ddp.__init__
    indices = {}

    def make_reducer_on_gpu(self, parameters, *arguments):
        indices[id(self)] = _index_of(parameters[0])
        with _making_buckets(indices[id(self)]):
            make_reducer(self, parameters, *arguments)

    def rebuild_on_gpu(self):
        with _making_buckets(indices[id(self)]):
            return rebuild(self)

    def make_ddp_without_ids(self, module, device_ids=None, output_device=None, **options):
        make_ddp(self, module, **options)

    reducer.__init__, reducer._rebuild_buckets = make_reducer_on_gpu, rebuild_on_gpu
    ddp.__init__ = make_ddp_without_ids


def _watched(function):
    @functools.wraps(function)
    def run(*arguments, **options):
        with contextlib.nullcontext() if _get_current_dispatch_mode() else _Operators():
            return function(*arguments, **options)

    return run


def _install_mode():
    """A mode belongs to one thread, and is off inside an operator, as c10d's call a back end."""

    def watch_methods(back_end):
        for name, method in inspect.getmembers_static(back_end, inspect.isfunction):
            setattr(back_end, name, _watched(method))

    torch.distributed.ProcessGroup.__init_subclass__ = classmethod(watch_methods)
    threading.Thread._bootstrap_inner = _watched(threading.Thread._bootstrap_inner)
    atexit.register(_Operators().__enter__().__exit__, None, None, None)


def install():
    _install_methods()
    _install_dlpack()
    _install_ddp()
    _install_mode()
