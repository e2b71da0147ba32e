"""What scorers produce, and what the results are made from."""

import io
import json
import threading
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import lru_cache
from typing import Any, Literal, Self

import numpy as np

from wmscore.errors import WmscoreError

STORE_FORMAT = 1

# NumPy reads an array's header with `ast`, which some releases of Python 3.11 break when threads overlap.
NPY_HEADER_LOCK = threading.Lock()
_NPY_START = np.lib.format.magic(1, 0)

FROZEN = "(frozen)"
REFERENCE = "(reference)"
BASELINES = (FROZEN, REFERENCE)

# The flag of a generation that is identical to its reference. Its checkpoint is not ranked.
COPY = "copy of the reference"

# A record's array of this name and a column's is compared between a clip's seeds, which gives that column.
BETWEEN_SEEDS = "between_seeds."

# A record's array of this name and a feature set's has each row's first and last frame, where the rows are
# consecutive segments. The set's distances are then also given along the horizon.
SEGMENTS = "segments."

# The tables' columns that are not scores.
KEY_COLUMNS = ["checkpoint", "sample", "frame", "dataset", "embodiment", "robot", "episode"]
KEY_COLUMNS += ["status", "reason", "nulls", "notes", "faults"]

# The first release stored these passing faults as nulls.
_PASSING_FAULTS = (b" was removed during the run", b" was replaced during the run")


@dataclass(frozen=True, kw_only=True)
class Identity:
    """Where a sample belongs. Samples that share `dataset` and `episode` are not independent."""

    id: str
    episode: str
    dataset: str | None = None
    embodiment: str | None = None
    robot: str | None = None
    # True where nothing names its episode, so that it is taken as independent of every other sample.
    episode_assumed: bool = False
    # The user's own columns, by name; and the names of those to report by.
    labels: tuple[tuple[str, str], ...] = ()
    grouped_by: tuple[str, ...] = ()

    @property
    def groups(self) -> list[tuple[str, str]]:
        """Of the labels."""
        return [label for label in self.labels if label[0] in self.grouped_by]

    @property
    def identity(self) -> "Identity":
        """Without a subclass's files."""
        return Identity(**{each.name: getattr(self, each.name) for each in fields(Identity)})


@dataclass(frozen=True)
class Outcome:
    """What became of one checkpoint's generation of one sample."""

    status: Literal["ok", "missing", "failed"]
    reason: str | None = None
    reference_at_fault: bool = False


@dataclass(frozen=True)
class Null:
    """A score that could not be measured."""

    reason: str
    # True where the generation itself is the cause, as with lost tracking: that counts against it.
    own_fault: bool = False


class Damaged(WmscoreError):
    """A stored object does not read back as it was written."""


def pack(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> bytes:
    """A stored object: an npz file without pickles, whose checksums reveal damage."""
    text = json.dumps({"format": STORE_FORMAT, "members": list(arrays), **header}, allow_nan=False)
    if any(np.asarray(array).dtype.hasobject for array in arrays.values()):
        raise TypeError("a record's arrays must hold numbers or text, and not Python objects")
    buffer = io.BytesIO()
    np.savez(buffer, header=np.frombuffer(text.encode(), np.uint8), **arrays)  # type: ignore[arg-type]
    return buffer.getvalue()


@lru_cache(1024)
def _npy_layout(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Records share a few headers, and parsing one takes longer than all the rest of reading it."""
    with NPY_HEADER_LOCK:
        return np.lib.format.read_array_header_1_0(io.BytesIO(header))


def _npy_array(content: bytes) -> np.ndarray:
    if not content.startswith(_NPY_START):
        with NPY_HEADER_LOCK:
            return np.lib.format.read_array(io.BytesIO(content))
    start = len(_NPY_START) + 2 + int.from_bytes(content[len(_NPY_START) : len(_NPY_START) + 2], "little")
    shape, is_fortran, dtype = _npy_layout(content[len(_NPY_START) : start])
    return (
        np.frombuffer(content, dtype, offset=start).reshape(shape, order="F" if is_fortran else "C").copy("K")
    )


def unpack(content: bytes) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            arrays = {
                name.removesuffix(".npy"): _npy_array(archive.read(name)) for name in archive.namelist()
            }
        text = arrays.pop("header").tobytes()
        header = json.loads(text)
    except (zipfile.BadZipFile, zlib.error, ValueError, KeyError, EOFError, OSError, RuntimeError) as error:
        raise Damaged(str(error)) from error
    # A zip file's checksums do not cover its list of members.
    if header.pop("members") != list(arrays):
        raise Damaged("an array is missing")
    if any(fault in text for fault in _PASSING_FAULTS):
        raise Damaged("it holds a passing fault in place of a score")
    return header, arrays


@dataclass(frozen=True)
class Record:
    """One metric's findings on one clip. A declared column that does not apply to the clip is left out."""

    scores: Mapping[str, float | Null] = field(default_factory=dict)
    # One value per frame of the clip, from frame 0; NaN where a frame is not scored.
    frames: Mapping[str, np.ndarray] = field(default_factory=dict)
    # Features, latents, camera paths. Where features cannot be had, `scores` has a Null of that name.
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    # Facts for the reader, such as what was assumed.
    notes: Mapping[str, str] = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        scores = {name: vars(v) if isinstance(v, Null) else float(v) for name, v in self.scores.items()}
        arrays = {f"frames.{name}": values for name, values in self.frames.items()}
        arrays |= {f"arrays.{name}": values for name, values in self.arrays.items()}
        return pack({"scores": scores, "notes": dict(self.notes)}, arrays)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        header, arrays = unpack(content)

        def under(prefix: str) -> dict[str, np.ndarray]:
            return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}

        scores = {name: Null(**v) if isinstance(v, dict) else v for name, v in header["scores"].items()}
        return cls(scores, under("frames."), under("arrays."), header["notes"])
