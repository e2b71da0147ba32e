"""What a metric is given to score."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np

from wmscore.errors import WmscoreError
from wmscore.inputs.video import Clip
from wmscore.schema import Null, Record

T = TypeVar("T")
Arrays = Mapping[str, np.ndarray]

_BATCH_PIXELS = 480 * 640


class SampleView(SimpleNamespace):
    """The fields of a sample that a metric declares. Any other could change its value, and not its key."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"the metric reads the sample's {name}, which is not in its `needs` or `reads`")


@dataclass(kw_only=True)
class Pair:
    """One generation and its sample, as one metric sees them. Both clips have the same length and size."""

    sample: SampleView
    # For the `(reference)` baseline this is the reference itself.
    generation: Clip
    reference: Clip | None = None
    options: Any = None
    context: int = 1
    batch_size: int = 8
    # The metrics asked of this pair, for scorers that share a pass.
    wanted: frozenset[str] = frozenset()
    # Its loaded networks by name. An optional one without weights is absent.
    networks: Mapping[str, Any] = field(default_factory=dict)
    # Returns the reference's arrays of this name from the store, or computes and stores them.
    stored: Callable[[str, Callable[[], Arrays]], Arrays] = lambda name, compute: compute()

    @property
    def truth(self) -> Clip:
        """The reference, for metrics that need `video`."""
        if self.reference is None:
            raise WmscoreError("it reads the reference, and the sample has none")
        return self.reference

    @property
    def first_scored(self) -> int:
        """The first frame that counts in a per-frame score."""
        return 0 if self.generation.protocol.count_context else self.context

    @property
    def frames_per_chunk(self) -> int:
        """`batch_size` at up to 480×640, and fewer of larger frames, so that memory stays level."""
        height, width = self.generation.size
        return max(1, min(self.batch_size, self.batch_size * _BATCH_PIXELS // (height * width)))

    def reference_arrays(self, name: str, compute: Callable[[Clip], Arrays]) -> Arrays:
        """Arrays of the reference that are computed once for all checkpoints and runs."""
        return self.stored(name, lambda: compute(self.truth))

    def chunks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The reference's and the generation's frames, a few at a time."""
        return zip(*(c.chunks(self.frames_per_chunk) for c in (self.truth, self.generation)), strict=True)

    def too_small(self, side: int) -> Null | None:
        """The null of a score that needs larger frames than these."""
        height, width = self.generation.size
        reason = f"frames of {width}×{height} are under the {side} pixels a side that it needs"
        return Null(reason) if min(height, width) < side else None

    def per_frame(self, clip: Clip, function: Callable[[np.ndarray], T]) -> Iterator[T]:
        """Applies a function of frames chunk by chunk. A still clip gives one result, of one frame."""
        if clip.still:
            return iter([function(next(clip.chunks(1)))])
        return map(function, clip.chunks(self.frames_per_chunk))

    def over_frames(
        self, values: Mapping[str, np.ndarray], unmeasured: str = "no frame has a value"
    ) -> Record:
        """The record of per-frame values: each is averaged over the frames from `first_scored` on.

        NaN marks a frame without a value, and `unmeasured` says why, for a score that has none at all.
        """
        frames = {name: np.array(series, np.float64) for name, series in values.items()}
        scores: dict[str, float | Null] = {}
        for name, series in frames.items():
            series[: self.first_scored] = np.nan
            if np.isnan(series).all():
                too_short = len(series) <= max(self.first_scored, 1)
                scores[name] = Null("the clip has no frame after its context" if too_short else unmeasured)
            else:
                scores[name] = float(np.nanmean(series))
        return Record(scores, frames)
