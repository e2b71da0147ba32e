"""Another tool's estimate of a camera's path, in place of the odometry's."""

from dataclasses import replace

import numpy as np

from wmscore.errors import BadInput
from wmscore.rollout.command import Command
from wmscore.rollout.odometry import LOST, TURNING, Odometry, steps_between


def _frame_numbers(times: np.ndarray | None, n_frames: int, fps: float | None) -> np.ndarray | None:
    """Of times that are frames' numbers, from 0 or 1, or else seconds."""
    if times is None:
        return None
    for frames in (times, times - 1, times * (fps or np.nan)):
        whole = frames.round()
        rising = (np.diff(np.r_[-1, whole, n_frames]) > 0).all()
        if rising and np.abs(frames - whole).max() < 0.05:
            return whole.astype(int)
    return None


def odometry_of(estimate: Command, n_frames: int, full_length: int, fps: float | None) -> Odometry:
    """The first `n_frames` of an estimate for a video of `full_length`. Frames left out are lost."""
    n_poses = len(estimate.c2w)
    frames = _frame_numbers(estimate.times, full_length, fps)
    stride, rest = divmod(full_length - 1, max(n_poses - 1, 1))
    is_even = n_poses > 1 and not rest and (frames is None or (np.diff(frames) == stride).all())
    placed = np.ones(full_length, bool)
    if is_even or n_poses == n_frames == len(placed[: n_frames if frames is None else frames[-1] + 1]):
        c2w = estimate.at_frames(n_frames, stride if is_even else 1)
    elif frames is not None:
        placed = np.isin(np.arange(full_length), frames)
        c2w = replace(estimate, c2w=estimate.c2w[np.maximum(placed.cumsum() - 1, 0)]).at_frames(n_frames, 1)
    else:
        raise BadInput(
            f"it has {n_poses} poses for {full_length} frames; where some are left out, give TUM lines whose "
            "times are the frames' numbers"
        )
    steps, lost = steps_between(c2w), ~(placed[:-1] & placed[1:])[: n_frames - 1]
    steps[lost] = np.eye(4)
    return Odometry(steps, np.where(lost, LOST, 1 if np.abs(steps[:, :3, 3]).max() > 1e-12 else TURNING))
