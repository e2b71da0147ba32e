"""Is the arm where it was told to be? A linear probe learns the robot's state from the reference's features,
and then reads it from generated frames."""

import io
import zipfile
import zlib
from collections.abc import Iterator

import numpy as np

from wmscore.errors import BadInput
from wmscore.inputs.storage import File
from wmscore.schema import Null

# Neighbouring frames are nearly alike, so they are held out in runs.
FOLDS = 5
RUN_FRAMES = 5
RIDGE = 1e-3
LEAST_REAL_R2 = 0.5
ARMS = ("", "_left", "_right")


def state_scores(
    meta: File, real: np.ndarray, generated: np.ndarray, context: int
) -> dict[str, float | Null]:
    """From both clips' features (T, D). Columns whose state is not in the file are left out."""
    try:
        states = dict(_states(meta, len(real)))
    except BadInput as error:
        return {"state_r2": Null(str(error))}
    scores: dict[str, float | Null] = {}
    for column, state in states.items():
        found = probe_scores(state[context:], real[context:], generated[context:])
        of_real, scores[column] = (found, found) if isinstance(found, Null) else found
        if not isinstance(of_real, Null) and of_real < LEAST_REAL_R2:
            scores[column] = Null(f"the probe scores under {LEAST_REAL_R2} even on the real frames")
        if column == "state_r2":
            scores["state_r2_real"] = of_real
    return scores


def probe_scores(state: np.ndarray, real: np.ndarray, generated: np.ndarray) -> tuple[float, float] | Null:
    """R² of a state (T, K) on held-out real frames, and on the generated frames at the same times.

    Squares are summed over the K coordinates, so one that hardly moves has hardly any say.
    """
    from wmscore.metrics.regression import ridge_predictions

    if len(state) < FOLDS * RUN_FRAMES:
        return Null(f"the probe needs {FOLDS * RUN_FRAMES} frames after the context")
    if not np.ptp(state, axis=0).any():
        return Null("the robot's state does not change")
    folds = np.arange(len(state)) // RUN_FRAMES % FOLDS
    residuals = np.zeros(2)
    for held in (folds == fold for fold in range(FOLDS)):
        read = ridge_predictions(real[~held], state[~held], np.vstack([real[held], generated[held]]), RIDGE)
        residuals += np.square(read.reshape(2, *state[held].shape) - state[held]).sum((1, 2))
    of_real, of_generated = 1 - residuals / np.square(state - state.mean(0)).sum()
    return float(of_real), float(of_generated)


def _states(meta: File, length: int) -> Iterator[tuple[str, np.ndarray]]:
    """Each column's state (length, K), with both arms side by side where there are two."""
    try:
        with np.load(io.BytesIO(meta.read())) as archive:
            poses, grippers = (
                [archive[name + arm].astype(np.float64) for arm in ARMS if name + arm in archive]
                for name in ("ee_pose", "gripper_openness")
            )
    except (zipfile.BadZipFile, zlib.error, ValueError, TypeError, EOFError) as error:
        raise BadInput(f"cannot read {meta.name}: {error}") from error
    if any(pose.shape[1:] != (4, 4) for pose in poses):
        raise BadInput(f"ee_pose in {meta.name} must have shape (T, 4, 4)")
    for column, arms in (("state_r2", [pose[:, :3, 3] for pose in poses]), ("gripper_r2", grippers)):
        if any(arm.ndim == 0 or len(arm) < length or not np.isfinite(arm[:length]).all() for arm in arms):
            raise BadInput(f"{meta.name} does not hold a finite state for each of the {length} frames")
        if arms:
            yield column, np.hstack([arm[:length].reshape(length, -1) for arm in arms])
