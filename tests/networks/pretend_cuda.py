"""A GPU for machines without one: tensors say that they are on "cuda" and keep its rules. The CPU computes.

    with PretendCuda() as gpu: ...      # per thread, as every torch mode
    gpu.waits, gpu.compiled

A storage carries the mark, so views and `Module.to` inherit it.
"""

import warnings
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from wmscore.networks import devices

GPU = torch.device("cuda", 0)
_READS = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "nonzero"}
_MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type"}


def _has(tensor, mark="on_gpu"):
    return getattr(tensor.untyped_storage(), mark, False)


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _marked(result, mark="on_gpu"):
    for tensor in _tensors(result):
        setattr(tensor.untyped_storage(), mark, True)
    return result


def _is_gpu(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


CARDS = {"H100": (9, 0), "T4": (7, 5), "V100": (7, 0)}


@contextmanager
def installed(*cards, driver_fits=True):
    """What torch says of a machine with these cards, in its build for CUDA 13."""

    def is_available():
        if not driver_fits:
            warnings.warn("CUDA initialization: The NVIDIA driver on your system is too old", stacklevel=1)
        return driver_fits

    answers = {
        "is_available": is_available,
        "device_count": lambda: len(cards),
        "get_arch_list": lambda: ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"],
        "get_device_capability": lambda gpu=0: CARDS[cards[gpu]],
        "get_device_name": lambda gpu=0: cards[gpu],
    }
    with (
        patch.object(devices, "_has_driver", lambda: True),
        patch.object(devices, "_cuda", lambda: SimpleNamespace(**answers)),
    ):
        yield


class PretendCuda(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.waits = self.compiled = 0

    def __enter__(self):
        self._patches = ExitStack()
        self._patches.enter_context(patch("torch.cuda._lazy_init"))
        self._patches.enter_context(patch("torch.compile", self._compile))
        return super().__enter__()

    def __exit__(self, *exception):
        self._patches.close()
        return super().__exit__(*exception)

    def _compile(self, function, compile=torch.compile, **options):
        """Dynamo's real tracing and guards, without code generation."""

        def backend(graph, inputs):
            self.compiled += 1
            return graph

        compiled = compile(function, **options, backend=backend)

        def call(*arguments):
            self._check("compiled function", _tensors(arguments))
            with torch._C.DisableTorchFunction(), torch.overrides._pop_mode_temporarily():
                return _marked(compiled(*arguments))

        return call

    def _check(self, name, tensors):
        with torch._C.DisableTorchFunction():
            if any(map(_has, tensors)) and any(t.ndim and not _has(t) for t in tensors):
                raise RuntimeError(f"{name}: expected all tensors on the same device, found cuda:0 and cpu")

    def _moved(self, tensor, to_gpu, non_blocking=False):
        if _has(tensor) == to_gpu:
            return tensor
        if to_gpu:
            self.waits += not (non_blocking and _has(tensor, "pinned"))
            return _marked(tensor.clone())
        self.waits += 1
        return tensor.clone()

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, func.__name__
        tensors = _tensors((args, kwargs))
        on_gpu = any(map(_has, tensors))
        if name == "__get__" and on_gpu:
            answers = {"device": GPU, "is_cuda": True, "is_cpu": False}
            if (attribute := getattr(func.__self__, "__name__", "")) in answers:
                return answers[attribute]
        if name == "_parse_to":
            return func(*args, **kwargs)
        if name == "pin_memory":
            if on_gpu:
                raise RuntimeError("only CPU tensors can be pinned")
            return _marked(args[0].clone(), "pinned")
        if name in ("cpu", "cuda"):
            return self._moved(args[0], name == "cuda")
        if name == "to":
            kwargs = dict(kwargs)
            copy = kwargs.pop("copy", False)
            device, dtype, non_blocking, layout = torch._C._nn._parse_to(*args[1:], **kwargs)
            to_gpu = _has(args[0]) if device is None else _is_gpu(device)
            if len(args) > 1 and isinstance(args[1], Tensor):
                to_gpu = _has(args[1])
            moved = self._moved(args[0], to_gpu, non_blocking)
            result = moved.to(dtype=dtype, memory_format=layout or torch.preserve_format, copy=copy)
            return _marked(result) if to_gpu else result
        if name in ("numpy", "__array__") and on_gpu:
            if not kwargs.get("force"):
                raise TypeError("can't convert cuda:0 device type tensor to numpy")
            return self._moved(args[0], False).numpy(force=True)
        if on_gpu and "mkldnn" in str(func):
            raise NotImplementedError(f"{func} has no CUDA kernel")
        self.waits += on_gpu and name in _READS
        if name not in _MAY_MIX:
            indexed = name in ("__getitem__", "__setitem__") and _has(args[0])
            self._check(name, _tensors(args[::2]) if indexed else tensors)
        if kwargs.get("device") is not None:
            on_gpu = _is_gpu(kwargs["device"])
            kwargs = tree_map(lambda value: "cpu" if _is_gpu(value) else value, kwargs)
        if name in ("conv2d", "conv3d") and args[0].dtype == args[1].dtype == torch.bfloat16:
            # As tensor cores do it; and without AVX-512 a CPU's own bfloat16 convolution takes minutes.
            wide = [x.float() if isinstance(x, Tensor) else x for x in args]
            result = func(*wide, **kwargs).bfloat16()
        else:
            result = func(*args, **kwargs)
        if on_gpu and name in ("conv2d", "conv3d"):
            # cuDNN keeps channels last, which a CPU does not do for small inputs.
            layout = torch.channels_last if name == "conv2d" else torch.channels_last_3d
            if any(x.is_contiguous(memory_format=layout) for x in args[:2]):
                result = result.contiguous(memory_format=layout)
        return _marked(result) if on_gpu and name not in _MAY_MIX else result
