"""What scorers declare and produce, and what the results are made from."""

import io
import json
import threading
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np

from wmscore.errors import WmscoreError

STORE_FORMAT = 1

# NumPy reads an array's header with `ast`, which some releases of Python 3.11 break when threads overlap.
NPY_HEADER_LOCK = threading.Lock()

FROZEN = "(frozen)"
REFERENCE = "(reference)"
BASELINES = (FROZEN, REFERENCE)


@dataclass(frozen=True)
class Column:
    """One score of a clip."""

    name: str
    better: Literal["higher", "lower"] | None
    description: str
    unit: str = ""
    # False where the score is of the generation alone, so that a frozen video may well win it.
    uses_reference: bool = True
    # "share" summarises the share of clips with a value, for events such as a collapse. "rate" is
    # the mean of zeros and ones, with a Wilson interval.
    summary: Literal["mean", "share", "rate"] = "mean"


@dataclass(frozen=True)
class FeatureSet:
    """Scores of a whole set of clips, named for the array of (rows, dimensions) in each clip's record."""

    array: str
    description: str
    frechet: str
    kernel: str | None = None
    rank: str | None = None


@dataclass(frozen=True, kw_only=True)
class Declaration:
    """A metric as the tables see it."""

    name: str
    columns: tuple[Column, ...] = ()
    feature_sets: tuple[FeatureSet, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Identity:
    """Where a sample belongs. Samples that share `dataset` and `episode` are not independent."""

    id: str
    episode: str
    dataset: str | None = None
    embodiment: str | None = None
    robot: str | None = None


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
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, header=np.frombuffer(text.encode(), np.uint8), **arrays)
    return buffer.getvalue()


def unpack(content: bytes) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    try:
        with NPY_HEADER_LOCK, np.load(io.BytesIO(content)) as archive:
            arrays = dict(archive)
        header = json.loads(arrays.pop("header").tobytes())
    except (zipfile.BadZipFile, zlib.error, ValueError, KeyError, EOFError, OSError, RuntimeError) as error:
        raise Damaged(str(error)) from error
    # A zip file's checksums do not cover its list of members.
    if header.pop("members") != list(arrays):
        raise Damaged("an array is missing")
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
