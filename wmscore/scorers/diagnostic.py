"""What the scorers of a rollout alone have in common."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from wmscore import Clip, Column, Null, Pair

if TYPE_CHECKING:
    from wmscore.rollout.flow import Flow

column = partial(Column, uses_reference=False)


def or_null(value: float | None, reason: str, own_fault: bool = False) -> float | Null:
    return Null(reason, own_fault) if value is None else value


def too_short(pair: Pair, columns: tuple[Column, ...], n_frames: int) -> dict[str, Null]:
    """A null for each column if the clip has fewer frames than they need."""
    if pair.generation.length >= n_frames:
        return {}
    reason = f"it needs {n_frames} frames, and there are {pair.generation.length}"
    # On a share, a plain null would count as an event that did not happen.
    return {each.name: Null(reason, own_fault=each.summary == "share") for each in columns}


def flow_of(clip: Clip) -> Flow:
    from wmscore.rollout.flow import follow_flow

    return follow_flow(clip.frames())
