"""Is the arm where it was told to be? A linear probe learns the robot's state from the reference's features,
and then reads it from generated frames."""

import numpy as np

from wmscore import Null
from wmscore.errors import BadInput
from wmscore.inputs.states import States
from wmscore.storage import File

# Neighbouring frames are nearly alike, so they are held out in runs.
FOLDS = 5
RUN_FRAMES = 5
RIDGE = 1e-3
LEAST_REAL_R2 = 0.5
COLUMNS = ("state_r2", "state_r2_real")


def state_scores(
    meta: File | States, real: np.ndarray, generated: np.ndarray, context: int
) -> dict[str, float | Null]:
    """From both clips' features (T, D). Empty where the file holds no state."""
    try:
        positions = (States(meta) if isinstance(meta, File) else meta).read(len(real))
    except BadInput as error:
        return dict.fromkeys(COLUMNS, Null(str(error)))
    if positions is None:
        return {}
    found = probe_scores(positions[context:], real[context:], generated[context:])
    if isinstance(found, Null):
        return dict.fromkeys(COLUMNS, found)
    of_real, of_generated = found
    unreadable = Null(f"the probe scores under {LEAST_REAL_R2} even on the real frames")
    return {"state_r2": of_generated if of_real >= LEAST_REAL_R2 else unreadable, "state_r2_real": of_real}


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
