"""A keyboard and a mouse, row by row, as Matrix-Game is given them."""

import numpy as np
from scipy.spatial.transform import Rotation

from wmscore.errors import BadInput
from wmscore.rollout.command import Command, StepSizes, poses_from, unit_vectors

# Matrix-Game 3 turns 15° for each unit of the mouse, which it moves by 0.1, and ignores less than 0.02.
MOUSE_STEP, MOUSE_STEP_DEG, DEAD_ZONE = 0.1, 1.5, 0.02


def command_of_actions(keyboard: np.ndarray | None, mouse: np.ndarray | None, sizes: StepSizes) -> Command:
    """Row k leads from pose k to the next. The camera walks on level ground, wherever it looks.

    The keyboard's columns are forward, back, left and right, and the mouse's up and right.
    """
    lengths = set()
    for name, rows, widths in (("keyboard", keyboard, (2, 4, 6)), ("mouse", mouse, (2,))):
        if rows is not None:
            if rows.ndim != 2 or rows.shape[1] not in widths or not rows.size:
                shapes = " or ".join(f"(T,{width})" for width in widths)
                raise BadInput(f"expected the {name} as an array of the shape {shapes}; got {rows.shape}")
            if not (finite := np.isfinite(rows).all(axis=1)).all():
                raise BadInput(f"row {finite.argmin()} of the {name} is not finite numbers")
            lengths.add(len(rows))
    if len(lengths) > 1:
        raise BadInput(f"the keyboard and the mouse differ in length: {min(lengths)} and {max(lengths)} rows")
    (n_rows,) = lengths

    held = np.zeros((n_rows, 4))
    if keyboard is not None:
        held[:, : keyboard.shape[1]] = keyboard[:, :4] > 0.5
    forward, back, left, right = held.T
    moves = sizes.length * unit_vectors(np.column_stack([right - left, 0 * left, forward - back]))

    turns = np.zeros((n_rows, 2)) if mouse is None else np.where(np.abs(mouse) < DEAD_ZONE, 0, mouse)
    turns_deg = turns / MOUSE_STEP * (sizes.degrees or MOUSE_STEP_DEG)
    pitch, yaw = np.cumsum(np.r_[[[0, 0]], turns_deg], axis=0).T
    midway = Rotation.from_euler("y", (yaw[:-1, None] + yaw[1:, None]) / 2, degrees=True)
    centres = np.cumsum(np.r_[[[0, 0, 0]], midway.apply(moves)], axis=0)
    rotations = Rotation.from_euler("YX", np.column_stack([yaw, pitch]), degrees=True)
    return Command(poses_from(rotations.as_matrix(), centres), may_end_early=True)
