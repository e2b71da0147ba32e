"""The camera motion that a model was asked for, and how it maps onto a video's frames.

Axes are OpenCV's: x right, y down, z forward. Poses are camera-to-world (`c2w`).
"""

import re
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from wmscore.errors import BadInput
from wmscore.inputs.intrinsics import Intrinsics

STEP_LENGTH = 0.08
STEP_DEG = 3.0
MAX_STEPS = 1_000_000

_MOVES = {"w": (0, 0, 1), "s": (0, 0, -1), "d": (1, 0, 0), "a": (-1, 0, 0), "u": (0, -1, 0), "dn": (0, 1, 0)}
_TURNS = {"l": (0, 1, 0), "j": (0, -1, 0), "i": (1, 0, 0), "k": (-1, 0, 0)}
_TURNS |= {"right": _TURNS["l"], "left": _TURNS["j"], "up": _TURNS["i"], "down": _TURNS["k"]}
KEYS = (*_MOVES, *_TURNS)


MINWM_INTRINSICS = Intrinsics(0.50505, 0.89787, 0.5, 0.5)


def assumed_intrinsics(width: int, height: int) -> tuple[Intrinsics, str]:
    """The camera to take when none is given, and a sentence that says so."""
    if 1.65 <= width / height <= 1.9:
        intrinsics, source = MINWM_INTRINSICS, "minWM's training camera"
    else:
        intrinsics = MINWM_INTRINSICS._replace(fy=MINWM_INTRINSICS.fx * width / height)
        source = "minWM's field of view with square pixels"
    return intrinsics, f"assumed {source} ({','.join(f'{v:.5g}' for v in intrinsics)}); set --intrinsics"


@dataclass(frozen=True)
class Command:
    """Poses of shape (N,4,4), one per step. A single pose is a fixed camera."""

    c2w: np.ndarray
    intrinsics: Intrinsics | None = None
    # True for a recording's own poses, of which a generation may cover only the start.
    one_per_frame: bool = False

    def stride(self, n_frames: int, frames_per_step: int | None = None) -> int:
        """The frames per step with which the poses span exactly `n_frames`."""
        steps = len(self.c2w) - 1
        if steps == 0:
            return 1
        stated = 1 if self.one_per_frame else frames_per_step
        stride = stated or max((n_frames - 1) // steps, 1)
        if steps * stride + 1 == n_frames:
            return stride
        fits = [stated] if stated else sorted({1, 4, stride, stride + 1})
        expected = " or ".join(f"{steps * each + 1} frames ({each} a step)" for each in fits)
        raise BadInput(f"{steps + 1} poses ({steps} steps) need {expected}, but the video has {n_frames}")

    def at_frames(self, n_frames: int, stride: int) -> np.ndarray:
        """The pose of each of the first `n_frames` frames, relative to frame 0."""
        c2w = np.linalg.inv(self.c2w[0]) @ self.c2w
        if len(c2w) == 1:
            return np.repeat(c2w, n_frames, axis=0)
        steps, times = np.arange(len(c2w)), np.arange(n_frames) / stride
        rotations = Slerp(steps, Rotation.from_matrix(c2w[:, :3, :3]))(times)
        centres = np.column_stack([np.interp(times, steps, axis) for axis in c2w[:, :3, 3].T])
        return poses_from(rotations.as_matrix(), centres)


def poses_from(rotations: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """(…,4,4) poses from (…,3,3) rotations and (…,3) translations."""
    poses = np.zeros((*rotations.shape[:-2], 4, 4))
    poses[..., :3, :3], poses[..., :3, 3], poses[..., 3, 3] = rotations, centres, 1
    return poses


def angle_deg(rotations: np.ndarray) -> np.ndarray:
    """How far each of (N,3,3) rotations turns."""
    return np.degrees(Rotation.from_matrix(rotations).magnitude())


def pose_steps(text: str) -> list[tuple[str, int]]:
    """The keys and counts of a pose string: `w*10,a*5` or `w-10, a-5` gives [("w", 10), ("a", 5)]."""
    steps = []
    for part in text.strip().rstrip(",").split(","):
        match = re.fullmatch(r"([a-z]+)\s*[*-]\s*([0-9]{1,9})", part.strip().lower())
        if not match or match[1] not in KEYS or int(match[2]) == 0:
            raise BadInput(
                f"cannot read {part.strip()[:40]!r} as a pose: expected comma-separated KEY*COUNT, such as "
                f"w*10,a*5, with a count of 1 or more and a key out of {' '.join(KEYS)}"
            )
        steps.append((match[1], int(match[2])))
    if sum(count for _, count in steps) > MAX_STEPS:
        raise BadInput(f"a pose string may have at most {MAX_STEPS:,} steps")
    return steps


def parse_pose_string(text: str) -> Command:
    """A minWM pose string as poses that start at the identity.

    >>> parse_pose_string("w*2,l*1").c2w[-1, :3, 2:].round(3).T.tolist()
    [[0.052, 0.0, 0.999], [0.0, 0.0, 0.16]]
    """
    legs = [np.eye(4)[None]]
    for key, count in pose_steps(text):
        taken = np.arange(1.0, count + 1)[:, None]
        turns = Rotation.from_rotvec(taken * STEP_DEG * np.array(_TURNS.get(key, (0, 0, 0))), degrees=True)
        moves = taken * STEP_LENGTH * np.array(_MOVES.get(key, (0, 0, 0)))
        legs.append(legs[-1][-1] @ poses_from(turns.as_matrix(), moves))
    return Command(np.concatenate(legs))
