"""What the scorers of a rollout alone have in common."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from wmscore import Clip, Column, Null, Pair

if TYPE_CHECKING:
    from wmscore.rollout.flow import Flow

column = partial(Column, uses_reference=False)
# The first frame of something that breaks a rollout. One clip in ten more of it matters.
failure = partial(column, better="lower", summary="share", aspect="intact", margin=0.1)

# A reference that fails within this many frames of the generation excuses it.
_ABOUT_THEN = 5


def or_null(value: float | None, reason: str, own_fault: bool = False) -> float | Null:
    return Null(reason, own_fault) if value is None else value


def last_given(clip: Clip, context: int) -> int:
    """The frame from which a rollout is judged. Those before it are not the model's work."""
    return max(min(context, clip.length) - 1, 0)


def from_frame_zero(series: Mapping[str, np.ndarray], start: int) -> dict[str, np.ndarray]:
    """Values per frame from `start`, with NaN for the frames before it."""
    return {n: np.concatenate([np.full((start, *v.shape[1:]), np.nan), v]) for n, v in series.items()}


def too_short(pair: Pair, columns: tuple[Column, ...], n_frames: int) -> dict[str, Null]:
    """A null for each column if the clip has fewer frames than they need, from the last given one."""
    n_frames += last_given(pair.generation, pair.context)
    if pair.generation.length >= n_frames:
        return {}
    reason = f"it needs {n_frames} frames, and there are {pair.generation.length}"
    # On a share, a plain null would count as an event that did not happen.
    return {each.name: Null(reason, own_fault=each.summary == "share") for each in columns}


def failing_frame(pair: Pair, find: Callable[[Clip], int | None], otherwise: str) -> float | Null:
    """What `find` counts from the last given frame, unless the real clip does so too, facing a wall."""
    frame = find(pair.generation)
    if frame is None:
        return Null(otherwise)
    real = None if pair.reference is None else find(pair.reference)
    if real is not None and real <= frame + _ABOUT_THEN:
        return Null(f"{otherwise}, beyond what its reference shows")
    return frame + last_given(pair.generation, pair.context)


def flow_of(clip: Clip, start: int) -> Flow:
    from wmscore.rollout.flow import follow_flow

    return follow_flow(islice(clip.frames(), start, None))
