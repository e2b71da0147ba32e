"""How a generation's point tracks differ from its reference's."""

from dataclasses import dataclass

import numpy as np

from wmscore.rollout.point_tracks import CUT, Tracks, correlation

# Distances under this many pixels are the tracker's noise.
_SLACK = 1.0
# A clip moves if its points' displacements, less the slack, add up to this in the average frame.
_LEAST_MOTION = 5.0
_LONGEST_LAG = 30
# Tracks that differ by more at every lag are of another motion.
_UNRELATED = 0.35
# A frame with less than this share of the reference's contrast is blank.
_BLANK = 0.2
# A stall has under this share of the reference's motion,
_STALL_RATIO = 0.1
# and lasts to the end, through at least this share of the frames and of the reference's motion.
_STALL_SHARE = 0.25


@dataclass(frozen=True)
class TrackErrors:
    error: float
    # For each frame after the start; NaN where nothing has moved yet.
    frame_errors: np.ndarray
    # Both None where the reference stands still. The lag also where no lag makes the tracks alike.
    ratio: float | None
    lag: int | None
    # Counted from the start, which is frame 0.
    stalled_from: int | None
    lost_from: int | None


def _beyond_slack(lengths: np.ndarray) -> np.ndarray:
    return np.maximum(lengths - _SLACK, 0).sum(axis=1, dtype=np.float64)


def _gaps_and_reaches(real: np.ndarray, generated: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each frame: the summed distance between the tracks, and the summed displacement of both."""
    return _beyond_slack(np.abs(real - generated)), _beyond_slack(np.abs(real) + np.abs(generated))


def _share(gaps: np.ndarray, reaches: np.ndarray) -> float:
    return float(min(gaps.sum() / max(reaches.sum(), _LEAST_MOTION * len(reaches)), 1))


def _travel(shifts: np.ndarray) -> np.ndarray:
    """The points' summed steps into each frame. Each drags a marker on a leash, to ignore trembling."""
    markers, steps = np.zeros_like(shifts[0]), np.zeros(len(shifts))
    for frame, points in enumerate(shifts):
        leash = points - markers
        length = np.maximum(np.abs(leash), _SLACK)
        markers += leash * (1 - _SLACK / length)
        steps[frame] = (length - _SLACK).sum()
    return steps


def _lost(real: Tracks, generated: Tracks) -> np.ndarray:
    """The frames that are blank, or follow a cut and are like neither the reference nor the last good one."""
    real_contrast, contrast = (tracks.thumbnails.std(axis=1) for tracks in (real, generated))
    lost = contrast < _BLANK * np.minimum(real_contrast, real_contrast[0])
    last_good = 0
    for frame in range(1, len(lost)):
        if lost[frame - 1] or generated.continuity[frame] < CUT <= real.continuity[frame]:
            known = (real.thumbnails[frame], generated.thumbnails[last_good])
            lost[frame] |= max(correlation(generated.thumbnails[frame], each) for each in known) < CUT
        last_good = last_good if lost[frame] else frame
    return lost


def _stall(real_steps: np.ndarray, steps: np.ndarray) -> int | None:
    """The frame from which the generation stands while the reference goes on, if there is one."""
    real_rest, rest = (np.cumsum(each[::-1])[::-1] for each in (real_steps, steps))
    shortfall = (_STALL_RATIO * real_rest - rest)[1:]
    start = 1 + int(shortfall.argmax())
    lasts = len(steps) - start >= _STALL_SHARE * (len(steps) - 1)
    return (
        start if shortfall.max() > 0 and lasts and real_rest[start] >= _STALL_SHARE * real_rest[0] else None
    )


def _lag(real: np.ndarray, generated: np.ndarray) -> int | None:
    """By how many frames the generation is late. One that is early may also have started ahead."""
    moving = (np.abs(real).max(axis=0) + np.abs(generated).max(axis=0)) > _SLACK
    real, generated, frames = real[:, moving], generated[:, moving], np.arange(1, len(real))

    def error(lag: int) -> float:
        kept = frames[: len(frames) + min(lag, 0)]
        held, ahead = real[np.maximum(kept - lag, 0)], real[max(-lag, 0)]
        return min(
            gaps.sum() / reaches.sum() if reaches.any() else 1.0
            for start in ([0] if lag >= 0 else [0, ahead])
            for gaps, reaches in [_gaps_and_reaches(held - start, generated[kept])]
        )

    longest = min(len(real) // 3, _LONGEST_LAG)
    errors = {lag: error(lag) for lag in sorted(range(-longest, longest + 1), key=abs)}
    best = min(errors, key=errors.__getitem__)
    # An even motion fits at any head start, so a lag must fit clearly better than none.
    best = best if errors[best] < 0.8 * errors[0] - 0.005 else 0
    return best if errors[best] < _UNRELATED else None


def track_errors(real: Tracks, generated: Tracks) -> TrackErrors:
    """Of at least two frames. A frame that is lost or stalled counts as wholly wrong."""
    gaps, reaches = _gaps_and_reaches(real.shifts, generated.shifts)
    moves = _beyond_slack(np.abs(real.shifts[1:])).mean() >= _LEAST_MOTION
    real_steps, steps = _travel(real.shifts), _travel(generated.shifts)
    lost, stalled_from = _lost(real, generated), _stall(real_steps, steps) if moves else None
    dead = lost | (np.arange(len(lost)) >= (stalled_from or len(lost)))
    reaches[lost] = np.maximum(reaches[lost], _LEAST_MOTION)
    gaps[dead] = reaches[dead]
    return TrackErrors(
        error=_share(gaps[1:], reaches[1:]),
        frame_errors=np.where(reaches > 0, gaps / np.maximum(reaches, _LEAST_MOTION), np.nan)[1:],
        ratio=float(steps.sum() / real_steps.sum()) if moves else None,
        lag=_lag(real.shifts, generated.shifts) if moves else None,
        stalled_from=stalled_from,
        lost_from=1 + int(lost[1:].argmax()) if lost[1:].any() else None,
    )
