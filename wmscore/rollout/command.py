"""The camera motion that a model was asked for, and how it maps onto a video's frames.

Axes are OpenCV's: x right, y down, z forward. Poses are camera-to-world (`c2w`).
"""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from wmscore.errors import BadInput
from wmscore.inputs.intrinsics import Intrinsics
from wmscore.rollout.conventions import Convention

STEP_LENGTH = 0.08
STEP_DEG = 3.0
MAX_STEPS = 1_000_000

_MOVES = {"w": (0, 0, 1), "s": (0, 0, -1), "d": (1, 0, 0), "a": (-1, 0, 0), "u": (0, -1, 0), "dn": (0, 1, 0)}
_TURNS = {"l": (0, 1, 0), "j": (0, -1, 0), "i": (1, 0, 0), "k": (-1, 0, 0)}
_TURNS |= {"right": _TURNS["l"], "left": _TURNS["j"], "up": _TURNS["i"], "down": _TURNS["k"]}
KEYS = (*_MOVES, *_TURNS, "idle")


class StepSizes(NamedTuple):
    length: float = STEP_LENGTH
    # None stands for the format's own.
    degrees: float | None = None


MINWM_STEPS = StepSizes()
MINWM_INTRINSICS = Intrinsics(0.50505, 0.89787, 0.5, 0.5)


def assumed_intrinsics(width: float, height: float) -> tuple[Intrinsics, str]:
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
    # True for actions, which some models are also given for their last frame.
    may_end_early: bool = False
    # How a file's numbers were read, and the times or frame numbers beside them.
    convention: Convention | None = None
    times: np.ndarray | None = None

    def read_as(self, words: str) -> Self:
        """The same numbers, in the convention that the words change this one to. Keys have none."""
        if self.convention is None:
            return self
        other = self.convention.but(words)
        return replace(self, c2w=other.read(self.convention.written(self.c2w)), convention=other)

    def stride(self, n_frames: int, frames_per_step: int | None = None) -> int:
        """The frames per step with which the poses span exactly `n_frames`."""
        steps = len(self.c2w) - 1
        if steps == 0:
            return 1
        stated = 1 if self.one_per_frame else frames_per_step
        if self.may_end_early and n_frames == steps and stated in (None, 1):
            return 1
        stride = stated or max((n_frames - 1) // steps, 1)
        if steps * stride + 1 == n_frames:
            return stride
        fits = [stated] if stated else sorted({1, 4, stride, stride + 1})
        expected = " or ".join(f"{steps * each + 1} frames ({each} a step)" for each in fits)
        raise BadInput(f"{steps + 1} poses ({steps} steps) need {expected}, but the video has {n_frames}")

    def at_frames(self, n_frames: int, stride: float) -> np.ndarray:
        """The pose of each of the first `n_frames` frames, relative to frame 0."""
        c2w = np.linalg.inv(self.c2w[0]) @ self.c2w
        if len(c2w) == 1:
            return np.repeat(c2w, n_frames, axis=0)
        steps, times = np.arange(len(c2w)), np.minimum(np.arange(n_frames) / stride, len(c2w) - 1)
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


def unit_vectors(vectors: np.ndarray) -> np.ndarray:
    """Zeros stay zeros."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def pose_steps(text: str) -> list[tuple[str, int]]:
    """The keys and counts of a pose string: `w*10,a+l*5` or `w-10, a+l-5` gives [("w", 10), ("a+l", 5)]."""
    steps = []
    for part in re.sub("#.*", "", text).strip().rstrip(",").split(","):
        match = re.fullmatch(r"([a-z+\s]+)[*-]\s*([0-9]{1,9})", part.strip().lower())
        keys = [key.strip() for key in match[1].split("+")] if match else []
        if not match or not set(keys) <= set(KEYS) or len(set(keys)) < len(keys) or int(match[2]) == 0:
            raise BadInput(
                f"cannot read {part.strip()[:40]!r} as a pose: expected comma-separated KEY*COUNT, such as "
                f"w*10,a*5 or w+l*10, with a count of 1 or more and keys out of {' '.join(KEYS)}"
            )
        steps.append(("+".join(keys), int(match[2])))
    if sum(count for _, count in steps) > MAX_STEPS:
        raise BadInput(f"a pose string may have at most {MAX_STEPS:,} steps")
    return steps


def parse_pose_string(text: str, sizes: StepSizes = MINWM_STEPS) -> Command:
    """A minWM pose string as poses that start at the identity.

    Keys that are held together make one step of the usual length, in the direction faced midway through it.

    >>> parse_pose_string("w*2,l*1").c2w[-1, :3, 2:].round(3).T.tolist()
    [[0.052, 0.0, 0.999], [0.0, 0.0, 0.16]]
    """
    legs = [np.eye(4)[None]]
    for keys, count in pose_steps(text):
        turn, move = (
            np.sum([kind.get(key, (0, 0, 0)) for key in keys.split("+")], 0) for kind in (_TURNS, _MOVES)
        )
        taken, turn = (
            np.arange(1.0, count + 1)[:, None],
            np.radians(sizes.degrees or STEP_DEG) * np.sign(turn),
        )
        moves = Rotation.from_rotvec((taken - 0.5) * turn).apply(sizes.length * unit_vectors(move))
        legs.append(
            legs[-1][-1] @ poses_from(Rotation.from_rotvec(taken * turn).as_matrix(), moves.cumsum(0))
        )
    return Command(np.concatenate(legs))
