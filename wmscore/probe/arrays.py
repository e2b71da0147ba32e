"""Reads a saved file as named arrays."""

import io
import zipfile
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from safetensors import SafetensorError

from wmscore.errors import BadInput, WmscoreError
from wmscore.metrics.arguments import as_array, as_labels
from wmscore.storage import File

# Each value is an array, or a list of arrays where episodes differ in length.
Saved = dict[str, Any]

BY_STEP = ("success", "distances", "positions", "actions", "coverage")
# Every measure needs one of these.
LEADS = ("test_x", "z", "pred", "pred_points", "similarity", "logits", "success")
NAMES = frozenset(
    {*LEADS, "train_x", "train_y", "test_y", "test_episode", "split", "x", "y"}
    | {"target", "target_points", "targets", "labels"}
    | {*BY_STEP, "goal", "episode", "step", "length"}
)
_UNREADABLE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    ValueError,
    pa.ArrowException,
    SafetensorError,
)


def read(file: File) -> Saved:
    """The arrays that a measure may read, by lower-case name. Others are the user's own, and stay unread."""
    content = file.read()
    try:
        saved = READERS[file.suffix](content)
    except WmscoreError:
        raise
    except _UNREADABLE as error:
        raise BadInput(f"it does not read as {file.suffix}: {error}") from error
    if "split" in saved:
        saved = _by_split(saved)
    if saved.keys().isdisjoint(LEADS):
        raise BadInput(f"it holds none of {', '.join(LEADS)}; --files selects the files to score")
    if "step" in saved and "episode" in saved and np.shape(saved["step"]) == np.shape(saved["episode"]):
        saved = _by_episode(saved)
    return _unpadded(saved) if "length" in saved else saved


def _wanted(names: Iterable[str]) -> dict[str, str]:
    wanted: dict[str, str] = {}
    for name in names:
        if (plain := name.strip().lower()) in NAMES:
            if plain in wanted:
                raise BadInput(f"it holds both {wanted[plain]!r} and {name!r}")
            wanted[plain] = name
    return wanted


def _npz(content: bytes) -> Saved:
    with np.lib.npyio.NpzFile(io.BytesIO(content)) as archive:
        try:
            return {plain: archive[name] for plain, name in _wanted(archive.files).items()}
        except ValueError as error:
            if "allow_pickle" not in str(error):
                raise
    raise BadInput("it holds Python objects, which are never loaded; pad episodes and save their `length`")


def _safetensors(content: bytes) -> Saved:
    from safetensors.torch import load  # the NumPy reader has no bfloat16

    tensors = load(content)
    return {plain: as_array(plain, tensors[name], "...") for plain, name in _wanted(tensors).items()}


def _parquet(content: bytes) -> Saved:
    parquet = pq.ParquetFile(pa.BufferReader(content))
    wanted = _wanted(parquet.schema_arrow.names)
    table = parquet.read(list(wanted.values()))
    return {plain: _column(plain, table[name].combine_chunks()) for plain, name in wanted.items()}


def _column(name: str, column: pa.Array) -> Any:
    if column.null_count:
        raise BadInput(f"{name} has empty cells")
    if isinstance(column, pa.FixedShapeTensorArray):
        return column.to_numpy_ndarray()
    if not isinstance(column, (pa.ListArray, pa.LargeListArray, pa.FixedSizeListArray)):
        values = column.to_numpy(zero_copy_only=False)
        return values.astype(str) if values.dtype == object else values
    lengths, values = pc.list_value_length(column).to_numpy(), _column(name, column.flatten())
    if isinstance(values, list):
        raise BadInput(f"the innermost lists of {name} differ in length")
    if len(set(lengths)) == 1:
        return values.reshape(len(lengths), lengths[0], *values.shape[1:])
    return np.split(values, lengths.cumsum()[:-1])


READERS = {".npz": _npz, ".safetensors": _safetensors, ".parquet": _parquet}


def one_per_row(saved: Saved, name: str, rows: int) -> np.ndarray:
    values = saved[name]
    if isinstance(values, list) or values.shape[:1] != (rows,):
        raise BadInput(f"{name} must be one array of {rows} rows")
    return values


def _by_split(saved: Saved) -> Saved:
    """A table has both splits in the same columns."""
    splits = np.char.lower(np.char.strip(saved["split"].astype(str))).ravel()
    if not saved.keys() >= {"x", "y"}:
        return saved
    if set(splits) != {"train", "test"}:
        raise BadInput(f"split must hold 'train' and 'test', not {', '.join(sorted(set(splits))[:5])}")
    return {name: values for name, values in saved.items() if name not in ("episode", "step")} | {
        f"{split}_{name}": one_per_row(saved, name, len(splits))[splits == split]
        for split in ("train", "test")
        for name in saved.keys() & {"x", "y", "episode"}
    }


def _by_episode(saved: Saved) -> Saved:
    """A log with a row for each step, in any order."""
    episodes, steps = saved["episode"].ravel(), as_array("step", saved["step"], "N,")
    order = np.lexsort((steps, episodes))
    names, starts = np.unique(episodes[order], return_index=True)
    for name, own in zip(names, np.split(steps[order], starts[1:]), strict=True):
        if (np.diff(own) != 1).any():
            raise BadInput(f"episode {name} repeats or skips a step")
    grouped = {
        name: np.split(one_per_row(saved, name, len(order))[order], starts[1:])
        for name in saved.keys() & {*BY_STEP, "pred", "target"}
    }
    goal = {"goal": one_per_row(saved, "goal", len(order))[order[starts]]} if "goal" in saved else {}
    return {"episode": names, **grouped, **goal}


def _unpadded(saved: Saved) -> Saved:
    """Cuts episodes to their `length`. Actions that are a step shorter than the rest stay so."""
    padded = {n: saved[n] for n in BY_STEP if isinstance(saved.get(n), np.ndarray) and saved[n].ndim > 1}
    longest = max((array.shape[1] for array in padded.values()), default=0)
    for name, array in padded.items():
        lengths = as_labels("length", saved["length"], len(array), name)
        if lengths.min() < 1 or lengths.max() > longest:
            raise BadInput(f"length must run from 1 to the {longest} steps that were saved")
        fewer = longest - array.shape[1] if name == "actions" else 0
        saved[name] = [episode[: length - fewer] for episode, length in zip(array, lengths, strict=True)]
    return saved
