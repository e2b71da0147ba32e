"""Poses as arrays of numbers, whichever kind of file held them."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from wmscore.errors import BadInput
from wmscore.inputs.intrinsics import Intrinsics
from wmscore.rollout.actions import command_of_actions
from wmscore.rollout.command import Command, StepSizes, poses_from
from wmscore.rollout.conventions import C2W, NED, W2C, Convention

# By the numbers in a row.
LAYOUTS = {7: "TartanAir", 8: "TUM", 12: "KITTI", 16: "a 4×4 matrix", 19: "RealEstate10K"}
# These begin with a time or a frame's number.
_TIMED = (8, 13, 17, 19)
ROW_LENGTHS = {*LAYOUTS, *_TIMED}

# What named arrays hold, by their names in lower case.
_NAMES = {
    "poses": r".*(c2w|w2c|extrinsic|traj).*|((cam|camera)_?)?poses?|cam(era)?s?|data|arr_0",
    "intrinsics": r"ks?|(cam(era)?_)?intrinsics?",
    "keyboard": r"keyboard.*|keys",
    "mouse": r"mouse.*",
}


def command_of(matrices: Any, convention: Convention = C2W, **more: Any) -> Command:
    """From (N,4,4) or (N,3,4) matrices, checked, and rid of the rounding that text leaves in a rotation."""
    poses = np.asarray(matrices, dtype=np.float64)
    if poses.ndim != 3 or poses.shape[1:] not in ((4, 4), (3, 4)) or len(poses) == 0:
        raise BadInput(f"expected poses of the shape (T,4,4); got {poses.shape}")
    valid = np.abs(poses).max(axis=(1, 2)) < 1e12
    rotations = np.where(valid[:, None, None], poses[:, :3, :3], 0)
    valid &= np.linalg.det(rotations) > 0
    valid &= np.abs(rotations @ rotations.swapaxes(1, 2) - np.eye(3)).max(axis=(1, 2)) < 0.02
    valid &= (np.abs(poses[:, 3:] - (0, 0, 0, 1)) < 1e-3).all(axis=(1, 2))
    if not valid.all():
        raise BadInput(f"pose {valid.argmin()} is not a rotation and a translation, [R t] over [0 0 0 1]")
    rigid = poses_from(Rotation.from_matrix(rotations).as_matrix(), poses[:, :3, 3])
    return Command(convention.read(rigid), convention=convention, **more)


def matrices_of(rows: np.ndarray) -> np.ndarray:
    """From rows of x, y, z, qx, qy, qz, qw."""
    if not np.allclose(np.linalg.norm(rows[:, 3:], axis=1), 1, atol=0.02):
        raise BadInput("expected each pose to hold a unit quaternion, as in TUM's time x y z qx qy qz qw")
    return poses_from(Rotation.from_quat(rows[:, 3:]).as_matrix(), rows[:, :3])


def from_rows(table: np.ndarray) -> Command:
    """A pose in each row, of one of `ROW_LENGTHS`."""
    width = table.shape[1]
    times, rows = (table[:, 0], table[:, 1:]) if width in _TIMED else (None, table)
    if LAYOUTS.get(width) == "RealEstate10K":
        intrinsics = Intrinsics.of_unknown_frame(*rows[0, :4])
        return command_of(rows[:, 6:].reshape(-1, 3, 4), W2C, intrinsics=intrinsics, times=times)
    matrices = matrices_of(rows) if rows.shape[1] == 7 else rows.reshape(len(rows), -1, 4)
    return command_of(matrices, NED if LAYOUTS.get(width) == "TartanAir" else C2W, times=times)


def _unbatched(values: Any, n_axes: int) -> np.ndarray:
    array = np.asarray(values, dtype=np.float64)
    while array.ndim > n_axes and len(array) == 1:
        array = array[0]
    return array


def from_array(values: Any) -> Command:
    array = _unbatched(values, 2)
    if array.shape in ((4, 4), (3, 4)):
        return command_of(array[None])
    if array.ndim == 2 and array.shape[1] in ROW_LENGTHS and len(array):
        return from_rows(array)
    if array.ndim == 4:
        raise BadInput(
            f"it holds a batch of {len(array)} paths; save each clip's poses in a file of their own"
        )
    if array.ndim == 2 and array.shape[1] in (2, 4, 6):
        raise BadInput(
            f"expected poses of the shape (T,4,4); got {array.shape}. Save actions with their names: "
            "np.savez(file, keyboard=…, mouse=…)"
        )
    return command_of(array)


def _intrinsics(values: Any) -> Intrinsics:
    array = np.asarray(values, dtype=np.float64)
    if array.shape[-2:] in ((3, 3), (4, 4)):
        return Intrinsics.of_unknown_frame(
            *array.reshape(-1, *array.shape[-2:])[0, [0, 1, 0, 1], [0, 1, 2, 2]]
        )
    if array.shape[-1:] != (4,):
        raise BadInput(
            f"expected intrinsics as a 3×3 matrix or as fx, fy, cx, cy; got the shape {array.shape}"
        )
    return Intrinsics.of_unknown_frame(*array.reshape(-1, 4)[0])


def roles(names: list[str]) -> dict[str, str]:
    """The names, out of these, of the poses, the intrinsics, the keyboard and the mouse."""
    found = {}
    for role, pattern in _NAMES.items():
        fitting = [name for name in names if re.fullmatch(pattern, name.lower())]
        # A file may hold its poses both ways round.
        fitting = [name for name in fitting if "c2w" in name.lower()] or fitting
        if len(fitting) > 1:
            raise BadInput(f"both {fitting[0]} and {fitting[1]} could be the {role}; keep one")
        if fitting:
            found[role] = fitting[0]
    return found


def from_named(arrays: Mapping[str, Any], sizes: StepSizes) -> Command:
    """From an npz file or a JSON object. Where it has both poses and actions, the poses count."""
    names = roles(list(arrays))
    if "poses" in names:
        command = from_array(arrays[names["poses"]])
        if re.search("w2c|extrinsic", names["poses"].lower()):
            command = command.read_as("w2c")
    elif names.keys() & {"keyboard", "mouse"}:
        keyboard, mouse = (
            _unbatched(arrays[names[r]], 2) if r in names else None for r in ("keyboard", "mouse")
        )
        command = command_of_actions(keyboard, mouse, sizes)
    else:
        raise BadInput(
            "expected camera_extrinsic, c2w, w2c, poses, or keyboard and mouse; "
            f"it holds {', '.join(list(arrays)[:8]) or 'nothing'}"
        )
    return (
        replace(command, intrinsics=_intrinsics(arrays[names["intrinsics"]]))
        if "intrinsics" in names
        else command
    )
