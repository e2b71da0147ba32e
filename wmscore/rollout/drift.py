"""How far a recovered camera path is from the commanded one."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d

from wmscore.rollout.command import angle_deg
from wmscore.rollout.odometry import LOST, TURNING, Odometry, chain, steps_between

# Below this, in the command's units, a camera is taken to stand still.
STILL = 1e-4
STILL_DEG = 0.05


@dataclass(frozen=True)
class PositionErrors:
    """Per frame and in the command's units, unless named otherwise."""

    path_length: float
    # The lengths of the straight, steady paths that go as far from their start, and from their middle, as the
    # commanded one. Over its own length, a path that doubles back would flatter a camera that stood still.
    drift_length: float
    ate_length: float
    # With frame 0 fixed and a non-negative scale fitted.
    drift: np.ndarray
    # After the best rotation, translation and scale.
    ate: np.ndarray
    # These two are None for a camera that never moved.
    scale: float | None
    direction_deg: float | None
    rpe_percent: float
    # CamI2V's sums over the frames, with each path scaled by its own farthest point.
    transerr: float
    cammc: float

    @property
    def drift_percent(self) -> np.ndarray:
        return 100 * self.drift / self.drift_length

    @property
    def ate_percent(self) -> float:
        return 100 * rms(self.ate) / self.ate_length


@dataclass(frozen=True)
class PathErrors:
    # From the origin and at the command's scale, wherever it leads. It stands still where it was lost.
    recovered_c2w: np.ndarray
    rotation_deg: np.ndarray
    rpe_rot_deg: float
    # None where the command does not travel.
    position: PositionErrors | None
    n_scales: int
    # Where it does not: the camera's largest distance from its start, over the scene's usual depth.
    stray_percent: float | None = None


def rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.linalg.norm(vectors, axis=-1)


def align_similar(path: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, float]:
    """(T,3) points moved onto `target` by the best similarity (Umeyama, 1991), and its scale."""
    centred, centre = path - path.mean(axis=0), target.mean(axis=0)
    u, strengths, vt = np.linalg.svd((target - centre).T @ centred)
    signs = np.array([1, 1, np.linalg.det(u @ vt)])
    spread = np.square(centred).sum()
    scale = float(strengths @ signs / spread) if spread > 0 else 0.0
    return scale * centred @ (u * signs @ vt).T + centre, scale


def _robust_scale(path: np.ndarray, target: np.ndarray, signed: bool = False) -> float:
    """The median ratio of distances from the start. Least squares would smear late drift over early frames.

    If `signed`, only what lies along the path counts, so that a wrong way is worth as much as standing still.
    """
    moved, asked = _lengths(path), _lengths(target)
    if asked.max() < STILL:
        return 0.0
    usable = (moved > 0.05 * moved.max()) & (asked > 0.05 * asked.max())
    if not usable.any():
        return float(asked.max() / moved.max()) if moved.any() and not signed else 0.0
    ratios = (path * target).sum(axis=1)[usable] / moved[usable] if signed else asked[usable]
    return max(float(np.median(ratios / moved[usable])), 0.0)


def _in_command_units(odometry: Odometry, asked: np.ndarray) -> tuple[np.ndarray, float]:
    """The recovered steps, scaled map by map, and the first map's scale.

    A single camera cannot see scale, nor carry it from one map to the next.
    """
    steps = odometry.steps.copy()
    maps = [odometry.stretch == label for label in np.unique(odometry.stretch) if label > TURNING]
    fitted = [_robust_scale(chain(steps[each])[:, :3, 3], chain(asked[each])[:, :3, 3]) for each in maps]
    known = [scale for scale in fitted if scale > 0]
    # Travel that nobody asked for has no scale to fit. Maps are alike in depth, so it borrows one.
    borrowed = float(np.median(known)) if known else 1.0
    for each, scale in zip(maps, fitted, strict=True):
        steps[each, :3, 3] *= scale or borrowed
    return steps, known[0] if known else borrowed


def _direction_deg(path: np.ndarray, target: np.ndarray) -> float | None:
    """The angle between two paths from the origin, each taken as one long vector."""
    norms = np.linalg.norm(path) * np.linalg.norm(target)
    return float(np.degrees(np.arccos(np.clip(np.vdot(path, target) / norms, -1, 1)))) if norms else None


def travels(c2w: np.ndarray) -> bool:
    return bool(_lengths(np.diff(c2w[:, :3, 3], axis=0)).sum() >= STILL)


def moves(c2w: np.ndarray) -> np.ndarray:
    """Marks the steps in which a camera travels or turns by more than a robot's mount trembles."""
    steps = steps_between(c2w)
    return (_lengths(steps[:, :3, 3]) >= STILL) | (angle_deg(steps[:, :3, :3]) >= STILL_DEG)


def abrupt_changes(commanded_c2w: np.ndarray, frames_per_step: int) -> np.ndarray:
    """Marks the frames, but the first and last, within half a step of a sudden change of speed or turn."""
    steps = steps_between(commanded_c2w)
    velocity = steps[:, :3, 3]
    changes = _lengths(np.diff(velocity, axis=0)) > max(_lengths(velocity).mean() / 4, STILL)
    swerves_deg = angle_deg(steps[:-1, :3, :3].swapaxes(-1, -2) @ steps[1:, :3, :3])
    # A hand-held path swerves a little at every frame.
    changes |= swerves_deg > max(0.1, 3 * np.median(swerves_deg))
    return maximum_filter1d(changes, frames_per_step // 2 * 2 + 1)


def _within_reach(c2w: np.ndarray) -> np.ndarray:
    """(T,3,4) poses whose farthest point is at a distance of 1."""
    poses = c2w[:, :3].copy()
    poses[..., 3] /= _lengths(poses[..., 3]).max() + 1e-9
    return poses


def path_errors(odometry: Odometry, commanded_c2w: np.ndarray, frames_per_step: int = 1) -> PathErrors:
    """Compares with (T,4,4) commanded poses that start at the identity.

    A lost step counts as the opposite of the commanded one, so that losing the picture never pays.
    """
    asked, lost = steps_between(commanded_c2w), odometry.stretch == LOST
    steps, unit = _in_command_units(odometry, asked)
    recovered_c2w, c2w = chain(steps), chain(np.where(lost[:, None, None], np.linalg.inv(asked), steps))
    rotation_deg = angle_deg(commanded_c2w[:, :3, :3].swapaxes(-1, -2) @ c2w[:, :3, :3])

    ends = np.unique([*range(0, len(steps), frames_per_step), len(steps)])
    wanted, taken = steps_between(commanded_c2w[ends]), steps_between(c2w[ends])
    rpe_rot_deg = float(angle_deg(wanted[:, :3, :3].swapaxes(-1, -2) @ taken[:, :3, :3]).mean())

    n_scales = len(np.unique(odometry.stretch[odometry.stretch > TURNING]))
    target, path = commanded_c2w[:, :3, 3], c2w[:, :3, 3]
    if not travels(commanded_c2w):
        stray_percent = 100 * _lengths(path).max() / unit
        return PathErrors(recovered_c2w, rotation_deg, rpe_rot_deg, None, n_scales, stray_percent)
    aligned, scale = align_similar(path, target)
    placed, straight = np.r_[True, ~lost], np.linspace(0, 1, len(target))
    differences = _within_reach(c2w) - _within_reach(commanded_c2w)
    position = PositionErrors(
        path_length=float(_lengths(asked[:, :3, 3]).sum()),
        drift_length=rms(_lengths(target)) / rms(straight),
        ate_length=rms(_lengths(target - target.mean(axis=0))) / straight.std(),
        drift=_lengths(_robust_scale(path[placed], target[placed], signed=True) * path - target),
        ate=_lengths(aligned - target),
        scale=scale * unit if n_scales else None,
        direction_deg=_direction_deg(path, target) if n_scales else None,
        rpe_percent=100 * _lengths((taken - wanted)[:, :3, 3]).sum() / _lengths(wanted[:, :3, 3]).sum(),
        transerr=float(_lengths(differences[..., 3]).sum()),
        cammc=float(_lengths(differences.reshape(-1, 12)).sum()),
    )
    return PathErrors(recovered_c2w, rotation_deg, rpe_rot_deg, position, n_scales)
