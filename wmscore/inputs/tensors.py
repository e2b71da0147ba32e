"""The arrays in .npy, .npz, .safetensors and .pt files, found from their headers. No code in them runs."""

import json
import math
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np

from wmscore.errors import BadInput
from wmscore.inputs.pickles import plain_data
from wmscore.schema import NPY_HEADER_LOCK
from wmscore.storage import File

# NumPy has no bfloat16, which is the upper half of a float32.
_BFLOAT16 = np.dtype([("bfloat16", "<u2")])
# By the names of safetensors, and of torch's storages.
_DTYPES: dict[str, np.dtype] = {
    name: np.dtype(dtype)
    for dtype, *names in (
        ("u1", "U8", "ByteStorage"),
        ("i1", "I8", "CharStorage"),
        ("<i2", "I16", "ShortStorage"),
        ("<i4", "I32", "IntStorage"),
        ("<i8", "I64", "LongStorage"),
        ("<f2", "F16", "HalfStorage"),
        ("<f4", "F32", "FloatStorage"),
        ("<f8", "F64", "DoubleStorage"),
        (_BFLOAT16, "BF16", "BFloat16Storage"),
    )
    for name in map(str, names)
}
_MOST_HEADER_BYTES = 100 << 20


class Tensor(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype
    # In elements.
    strides: tuple[int, ...]
    # Where its first element is.
    open: Callable[[], IO[bytes]]
    offset: int

    @property
    def is_numeric(self) -> bool:
        return self.dtype.kind in "uif" or self.dtype == _BFLOAT16

    def slices(self, axis: int, numbers: range) -> Iterator[np.ndarray]:
        """Along that axis. They are read one by one where each lies in one piece."""
        stream, step = self.open(), self.strides[axis]
        shape, strides = (tuple(np.delete(each, axis).tolist()) for each in (self.shape, self.strides))
        if _extent(shape, strides) > step:
            whole = self._read(stream, 0, self.shape, self.strides)
            return (whole.take(number, axis) for number in numbers)
        return (self._read(stream, number * step, shape, strides) for number in numbers)

    def _read(
        self, stream: IO[bytes], first: int, shape: tuple[int, ...], strides: tuple[int, ...]
    ) -> np.ndarray:
        size = self.dtype.itemsize
        stream.seek(self.offset + first * size)
        content = stream.read(_extent(shape, strides) * size)
        if len(content) < _extent(shape, strides) * size:
            raise EOFError("it ends early")
        values: np.ndarray = np.ndarray(shape, self.dtype, content, strides=[step * size for step in strides])
        return (
            (values["bfloat16"].astype(np.uint32) << 16).view(np.float32)
            if self.dtype == _BFLOAT16
            else values
        )


def _extent(shape: tuple[int, ...], strides: tuple[int, ...]) -> int:
    return 1 + sum((length - 1) * step for length, step in zip(shape, strides, strict=True))


def _strides(shape: tuple[int, ...], transposed: bool = False) -> tuple[int, ...]:
    return tuple(math.prod(shape[:axis] if transposed else shape[axis + 1 :]) for axis in range(len(shape)))


@contextmanager
def tensors_in(file: File, stream: IO[bytes]) -> Iterator[dict[str, Tensor]]:
    """By name; a lone one has the name "". Damage that shows within the block is BadInput too."""
    try:
        if file.suffix == ".npy":
            yield {"": _npy(lambda: stream)}
        elif file.suffix == ".safetensors":
            yield _safetensors(stream)
        elif file.suffix != ".npz" and stream.read(1) == b"\x80":
            raise BadInput(f"{file.name} is a bare pickle, as before PyTorch 1.6; save it with torch.save")
        else:
            with zipfile.ZipFile(stream) as archive:
                yield _npz(archive) if file.suffix == ".npz" else _torch(file.name, archive)
    except BadInput:
        raise
    except (ValueError, TypeError, LookupError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise BadInput(f"{file.name} is truncated or damaged ({error})") from error


def _npy(open: Callable[[], IO[bytes]]) -> Tensor:
    stream, formats = open(), np.lib.format
    read = (
        formats.read_array_header_1_0
        if formats.read_magic(stream) == (1, 0)
        else formats.read_array_header_2_0
    )
    with NPY_HEADER_LOCK:
        shape, transposed, dtype = read(stream)
    return Tensor(shape, dtype, _strides(shape, transposed), open, stream.tell())


def _npz(archive: zipfile.ZipFile) -> dict[str, Tensor]:
    return {name.removesuffix(".npy"): _npy(partial(archive.open, name)) for name in archive.namelist()}


def _safetensors(stream: IO[bytes]) -> dict[str, Tensor]:
    # The library reads only local or whole files, and bfloat16 only through torch.
    length = int.from_bytes(stream.read(8), "little")
    header = json.loads(stream.read(min(length, _MOST_HEADER_BYTES)))
    return {
        name: Tensor(
            tuple(entry["shape"]),
            _DTYPES.get(entry["dtype"], np.dtype(object)),
            _strides(tuple(entry["shape"])),
            lambda: stream,
            8 + length + entry["data_offsets"][0],
        )
        for name, entry in dict(header).items()
        if name != "__metadata__"
    }


def _torch(name: str, archive: zipfile.ZipFile) -> dict[str, Tensor]:
    folder = archive.namelist()[0].partition("/")[0]

    def tensor(
        storage: Any, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *_: Any
    ) -> Tensor:
        dtype = _DTYPES[storage[1]] if isinstance(storage[1], str) else np.dtype(object)
        open = partial(archive.open, f"{folder}/data/{storage[2]}")
        return Tensor(tuple(shape), dtype, tuple(strides), open, offset * dtype.itemsize)

    stand_ins: dict[str, Any] = {"_rebuild_tensor_v2": tensor, "_rebuild_parameter": lambda data, *_: data}
    saved = plain_data(name, archive.read(f"{folder}/data.pkl"), stand_ins | {kind: kind for kind in _DTYPES})
    if type(saved) in (list, tuple):
        saved = dict(enumerate(saved))
    named = saved.items() if isinstance(saved, Mapping) else [("", saved)]
    return {str(key): value for key, value in named if isinstance(value, Tensor)}
