"""How a metric is declared, and what its scorer is given.

A scorer's module is imported to build the command line, so it imports torch, OpenCV and Numba inside its
functions only.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict

from wmscore.networks.catalogue import Network
from wmscore.schema import Declaration, Null, Record

if TYPE_CHECKING:
    from wmscore.inputs.sample import Sample
    from wmscore.inputs.video import Clip

T = TypeVar("T")
Arrays = Mapping[str, np.ndarray]

_BATCH_PIXELS = 480 * 640


class Options(BaseModel):
    """A metric's settings. Each field becomes a flag and a key of job files, and enters the records' keys."""

    model_config = ConfigDict(frozen=True, extra="forbid")


@dataclass(frozen=True, kw_only=True)
class Metric(Declaration):
    score: Callable[[Pair], Record]
    # Names the definition in run.json and in tables. May hold options, as in "{ssim_window} window".
    variant: str
    # Raise it whenever the values change, so that stored records are not reused.
    version: int = 1
    options: type[Options] = Options
    # The networks for given options. A metric with any runs in the model pool, the others in the CPU pool.
    networks: Callable[[Any], tuple[Network, ...]] = lambda options: ()
    # Whether it still runs, with nulls, where their weights cannot be had.
    networks_optional: bool = False
    # The fields of Sample without which it does not apply, and the others that it reads.
    needs: tuple[str, ...] = ("video",)
    reads: tuple[str, ...] = ()
    # Roughly what 49 frames of 480×640 cost on one core, for the estimate of `wmscore check`.
    core_seconds: float = 0.0


@dataclass(kw_only=True)
class Pair:
    """One generation and its sample. Both clips have the same length and size."""

    sample: Sample
    # For the `(reference)` baseline this is the reference itself.
    generation: Clip
    reference: Clip | None = None
    # Has the fields of every metric's options.
    options: Any = None
    context: int = 1
    batch_size: int = 8
    # The metrics asked of this pair, for scorers that share a pass.
    wanted: frozenset[str] = frozenset()
    # Loaded networks by name. An optional one without weights is absent.
    networks: Mapping[str, Any] = field(default_factory=dict)
    # Returns the current metric's arrays of the reference from the store, or computes and stores them.
    stored: Callable[[Callable[[], Arrays]], Arrays] = lambda compute: compute()
    unit_memo: dict[str, Any] = field(default_factory=dict)
    memo: dict[str, Any] = field(default_factory=dict)

    @property
    def truth(self) -> Clip:
        """The reference, for metrics that need `video`."""
        assert self.reference is not None
        return self.reference

    @property
    def frames_per_chunk(self) -> int:
        """`batch_size` at up to 480×640, and fewer of larger frames, so that memory stays level."""
        height, width = self.generation.size
        return max(1, min(self.batch_size, self.batch_size * _BATCH_PIXELS // (height * width)))

    def once(self, name: str, compute: Callable[[], T]) -> T:
        """Shares work among this pair's metrics."""
        return _remembered(self.memo, name, compute)

    def once_per_sample(self, name: str, compute: Callable[[], T]) -> T:
        """Shares work on the reference among the checkpoints that one actor scores together."""
        return _remembered(self.unit_memo, name, compute)

    def reference_arrays(self, name: str, compute: Callable[[Clip], Arrays]) -> Arrays:
        """Arrays of the reference that are computed once for all checkpoints and runs."""
        return self.once_per_sample(name, lambda: self.stored(lambda: compute(self.truth)))

    def chunks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The reference's and the generation's frames, a few at a time."""
        return zip(*(c.chunks(self.frames_per_chunk) for c in (self.truth, self.generation)), strict=True)

    def too_small(self, name: str, side: int) -> Record | None:
        """The null record of a score that needs larger frames than these."""
        height, width = self.generation.size
        reason = f"frames of {width}×{height} are under the {side} pixels a side that it needs"
        return Record({name: Null(reason)}) if min(height, width) < side else None

    def per_frame(self, clip: Clip, function: Callable[[np.ndarray], T]) -> Iterator[T]:
        """Applies a function of frames chunk by chunk. A still clip gives one result, of one frame."""
        if clip.still:
            return iter([function(next(clip.chunks(1)))])
        return map(function, clip.chunks(self.frames_per_chunk))

    def over_frames(self, values: Mapping[str, np.ndarray], unmeasured: str = "") -> Record:
        """The record of per-frame values: each is averaged over the frames after the context.

        NaN marks a frame without a value, and `unmeasured` says why, for a score that has none at all.
        """
        frames = {name: np.array(series, np.float64) for name, series in values.items()}
        scores: dict[str, float | Null] = {}
        for name, series in frames.items():
            series[: self.context] = np.nan
            if np.isnan(series).all():
                too_short = len(series) <= max(self.context, 1)
                scores[name] = Null("the clip has no frame after its context" if too_short else unmeasured)
            else:
                scores[name] = float(np.nanmean(series))
        return Record(scores, frames)


def _remembered(memo: dict[str, Any], name: str, compute: Callable[[], T]) -> T:
    if name not in memo:
        memo[name] = compute()
    return memo[name]
