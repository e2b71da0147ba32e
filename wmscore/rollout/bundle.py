"""Bundle adjustment: Levenberg-Marquardt on the Schur complement, with a Cauchy loss.

A point is a row of seven numbers: the place it was first seen from, a unit direction from there, and the
inverse of its distance. That form holds points at infinity, and cameras that only turn.
"""

from collections.abc import Callable
from typing import NamedTuple

import numba
import numpy as np
from scipy.spatial.transform import Rotation

ORIGIN, DIRECTION, NEARNESS = slice(0, 3), slice(3, 6), 6
BEHIND_PX = 100.0
# A faint pull toward the usual depth settles the points that have shown no parallax.
_PRIOR_PX = 0.03

_kernel = numba.njit(cache=True, fastmath=True, error_model="numpy")


class Bundle(NamedTuple):
    rotations: np.ndarray  # (cameras,3,3), world to camera
    centres: np.ndarray  # (cameras,3)
    points: np.ndarray  # (points,7)


class Sightings(NamedTuple):
    """Sorted by point, then by camera."""

    point: np.ndarray
    camera: np.ndarray
    xy: np.ndarray  # on the image plane at depth 1
    # (n,2,2): turns an error there into pixels, discounting the direction in which a patch can slide.
    to_px: np.ndarray


@_kernel
def _turn(rotation: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        rotation[0, 0] * x + rotation[0, 1] * y + rotation[0, 2] * z,
        rotation[1, 0] * x + rotation[1, 1] * y + rotation[1, 2] * z,
        rotation[2, 0] * x + rotation[2, 1] * y + rotation[2, 2] * z,
    )


@_kernel
def _residuals(rotations: np.ndarray, centres: np.ndarray, points: np.ndarray, seen: Sightings) -> np.ndarray:
    """Per sighting: the error along x and y in pixels, where the point projects, and its inverse depth."""
    out = np.zeros((len(seen.point), 5))
    for n in range(len(out)):
        p, c = seen.point[n], seen.camera[n]
        nearness = points[p, NEARNESS]
        x, y, z = _turn(
            rotations[c],
            points[p, 3] + nearness * (points[p, 0] - centres[c, 0]),
            points[p, 4] + nearness * (points[p, 1] - centres[c, 1]),
            points[p, 5] + nearness * (points[p, 2] - centres[c, 2]),
        )
        if z < 1e-3:
            out[n, 0] = BEHIND_PX
            continue
        dx, dy = x / z - seen.xy[n, 0], y / z - seen.xy[n, 1]
        for row in range(2):
            out[n, row] = seen.to_px[n, row, 0] * dx + seen.to_px[n, row, 1] * dy
        out[n, 2], out[n, 3], out[n, 4] = x / z, y / z, 1 / z
    return out


@_kernel
def _normal_equations(
    bundle: Bundle,
    seen: Sightings,
    residuals: np.ndarray,
    weights: np.ndarray,
    n_fixed: int,
    tangents: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """JᵀW[J r] in blocks: per free camera (6,7), per point (3,4), and per sighting between the two (3,6)."""
    rotations, centres, points = bundle
    of_camera = np.zeros((len(centres) - n_fixed, 6, 7))
    of_point = np.zeros((len(points), 3, 4))
    between = np.zeros((len(weights), 3, 6))
    by_camera, by_point = np.empty((2, 7)), np.empty((2, 4))
    for n in range(len(weights)):
        p, c, weight = seen.point[n], seen.camera[n], weights[n]
        x, y, inverse_z = residuals[n, 2], residuals[n, 3], residuals[n, 4]
        if inverse_z == 0:
            continue
        for row in range(2):
            a, b = seen.to_px[n, row, 0], seen.to_px[n, row, 1]
            along = a * x + b * y
            by_camera[row, 0], by_camera[row, 1], by_camera[row, 2] = (
                -b - along * y,
                a + along * x,
                b * x - a * y,
            )
            by_point[row, 0] = by_point[row, 1] = by_point[row, 2] = 0
            for axis in range(3):
                slope = inverse_z * (
                    a * rotations[c, 0, axis] + b * rotations[c, 1, axis] - along * rotations[c, 2, axis]
                )
                by_camera[row, 3 + axis] = -points[p, NEARNESS] * slope
                by_point[row, 0] += slope * tangents[p, 0, axis]
                by_point[row, 1] += slope * tangents[p, 1, axis]
                by_point[row, 2] += slope * (points[p, axis] - centres[c, axis])
            by_camera[row, 6] = by_point[row, 3] = residuals[n, row]
        for i in range(3):
            for j in range(4):
                of_point[p, i, j] += weight * (
                    by_point[0, i] * by_point[0, j] + by_point[1, i] * by_point[1, j]
                )
        if c < n_fixed:
            continue
        for i in range(6):
            first, second = weight * by_camera[0, i], weight * by_camera[1, i]
            for j in range(7):
                of_camera[c - n_fixed, i, j] += first * by_camera[0, j] + second * by_camera[1, j]
            for j in range(3):
                between[n, j, i] = first * by_point[0, j] + second * by_point[1, j]
    return of_camera, of_point, between


@_kernel
def _eliminate_points(
    of_point: np.ndarray, between: np.ndarray, seen: Sightings, n_fixed: int, n_free: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What the points add to the cameras' system (lower triangle) and gradient, and each point's inverse."""
    system, gradient = np.zeros((6 * n_free, 6 * n_free)), np.zeros(6 * n_free)
    inverses = np.empty((len(of_point), 3, 3))
    coupling = np.empty((3, 6 * n_free))
    n = 0
    for p in range(len(of_point)):
        h, inverse = of_point[p], inverses[p]
        for i in range(3):
            for j in range(3):
                a, b, c, d = (i + 1) % 3, (i + 2) % 3, (j + 1) % 3, (j + 2) % 3
                inverse[i, j] = h[a, c] * h[b, d] - h[a, d] * h[b, c]
        determinant = h[0, 0] * inverse[0, 0] + h[0, 1] * inverse[0, 1] + h[0, 2] * inverse[0, 2]
        for i in range(3):
            for j in range(3):
                inverse[i, j] /= determinant
        # A track has no gaps, so the cameras that see a point are neighbours.
        start, width = 0, 0
        while n < len(between) and seen.point[n] == p:
            if seen.camera[n] >= n_fixed:
                start = 6 * (seen.camera[n] - n_fixed) - width
                for i in range(3):
                    for j in range(6):
                        coupling[i, width + j] = between[n, i, j]
                width += 6
            n += 1
        for i in range(width):
            u, v, w = _turn(inverse, coupling[0, i], coupling[1, i], coupling[2, i])
            gradient[start + i] -= u * h[0, 3] + v * h[1, 3] + w * h[2, 3]
            row = system[start + i, start:]
            for j in range(i + 1):
                row[j] -= u * coupling[0, j] + v * coupling[1, j] + w * coupling[2, j]
    return system, gradient, inverses


@_kernel
def _point_gradients(
    of_point: np.ndarray, between: np.ndarray, seen: Sightings, n_fixed: int, camera_steps: np.ndarray
) -> np.ndarray:
    gradients = of_point[:, :, 3].copy()
    for n in range(len(between)):
        if seen.camera[n] >= n_fixed:
            for i in range(3):
                for j in range(6):
                    gradients[seen.point[n], i] += (
                        between[n, i, j] * camera_steps[seen.camera[n] - n_fixed, j]
                    )
    return gradients


def squared_errors_px(bundle: Bundle, seen: Sightings) -> np.ndarray:
    return _squares(_residuals(*bundle, seen))


def _squares(residuals: np.ndarray) -> np.ndarray:
    return residuals[:, 0] ** 2 + residuals[:, 1] ** 2


def usual_nearness(points: np.ndarray) -> float:
    return max(float(np.sort(points[:, NEARNESS])[len(points) * 3 // 4]), 1e-4)


def _tangents(directions: np.ndarray) -> np.ndarray:
    """Two unit vectors at right angles to each direction (Duff et al., 2017)."""
    x, y, z = directions.T
    sign = np.copysign(1, z)
    a = -1 / (sign + z)
    b = x * y * a
    return np.stack([1 + sign * x * x * a, sign * b, -sign * x, b, sign + y * y * a, -y], 1).reshape(-1, 2, 3)


class _Problem:
    """The robust cost of a set of sightings, and its linear model around a state."""

    def __init__(
        self, seen: Sightings, n_fixed: int, scale_px: float, trust: np.ndarray, usual: float
    ) -> None:
        self.seen, self.n_fixed, self.scale_px, self.trust, self.usual = seen, n_fixed, scale_px, trust, usual
        self.prior = (_PRIOR_PX / usual) ** 2

    def evaluate(self, state: Bundle) -> tuple[np.ndarray, np.ndarray, float]:
        """The residuals, their weights and the cost."""
        residuals = _residuals(*state, self.seen)
        excess = 1 + _squares(residuals) / self.scale_px**2
        pull = self.prior * np.square(state.points[:, NEARNESS] - self.usual).sum()
        return residuals, self.trust / excess, self.scale_px**2 * (self.trust * np.log(excess)).sum() + pull

    def step(
        self, state: Bundle, residuals: np.ndarray, weights: np.ndarray, damping: float, pulled: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """The gradient, and the step that cancels the residuals: six numbers a camera, three a point."""
        seen, n_fixed, nearness = self.seen, self.n_fixed, state.points[:, NEARNESS]
        tangents = _tangents(state.points[:, DIRECTION])
        of_camera, of_point, between = _normal_equations(state, seen, residuals, weights, n_fixed, tangents)
        of_point[:, 2, 3] += pulled * self.prior * (nearness - self.usual)
        # A point that is pushed beyond infinity stays there.
        pinned = (nearness <= 0) & ((of_point[:, 2, 3] > 0) | (not pulled))
        of_point[:, 2, 2] += self.prior * np.where(pinned, 1e12, 1)
        for blocks in (of_camera[:, :, :6], of_point[:, :, :3]):
            diagonal = np.einsum("nii->ni", blocks)
            diagonal += damping * diagonal + 1e-6

        n_free = len(of_camera)
        system, gradient, inverses = _eliminate_points(of_point, between, seen, n_fixed, n_free)
        system += np.tril(system, -1).T
        each = np.arange(n_free)
        system.reshape(n_free, 6, n_free, 6)[each, :, each] += of_camera[:, :, :6]
        camera_steps = -np.linalg.solve(system, gradient + of_camera[:, :, 6].ravel())
        gradients = _point_gradients(of_point, between, seen, n_fixed, camera_steps.reshape(n_free, 6))
        point_steps = -np.einsum("pij,pj->pi", inverses, gradients)
        return (
            np.r_[of_camera[:, :, 6].ravel(), of_point[:, :, 3].ravel()],
            np.r_[camera_steps, point_steps.ravel()],
        )

    def moved(self, state: Bundle, step: np.ndarray) -> Bundle:
        rotations, centres, points = (part.copy() for part in state)
        of_cameras, of_points = (
            step[: -3 * len(points)].reshape(-1, 6),
            step[-3 * len(points) :].reshape(-1, 3),
        )
        free = slice(self.n_fixed, None)
        rotations[free] = Rotation.from_rotvec(of_cameras[:, :3]).as_matrix() @ rotations[free]
        centres[free] += of_cameras[:, 3:]
        directions = points[:, DIRECTION]
        directions += np.einsum("pi,pij->pj", of_points[:, :2], _tangents(directions))
        points[:, NEARNESS] = np.maximum(points[:, NEARNESS] + of_points[:, 2], 0)
        points[:, 3:] /= np.sqrt(np.einsum("pi,pi->p", directions, directions))[:, None]
        return Bundle(rotations, centres, points)


def adjust(
    bundle: Bundle, seen: Sightings, n_fixed: int, scale_px: float, iterations: int, trust: np.ndarray
) -> Bundle:
    """Moves the points, and the cameras after the first `n_fixed`. `trust` weighs each sighting."""
    problem, extent = _Problem(seen, n_fixed, scale_px, trust, usual_nearness(bundle.points)), _extent(bundle)
    residuals, weights, cost = problem.evaluate(bundle)
    damping = 1e-5
    for _ in range(iterations):
        moved = problem.moved(bundle, problem.step(bundle, residuals, weights, damping)[1])
        trial = problem.evaluate(moved)
        gain = cost - trial[2]
        if gain > 0:
            bundle, (residuals, weights, cost) = moved, trial
        if abs(gain) < 1e-3 * cost:
            break
        damping = max(damping / 10, 1e-8) if gain > 0 else max(damping * 30, 1e-4)
    return _resized(bundle, extent / _extent(bundle)) if n_fixed == 1 and extent > 0 else bundle


class FocalModel(NamedTuple):
    """How the cost changes with the logarithms of the two focal lengths, when cameras and points follow."""

    curvature: np.ndarray  # (2,2)
    slope: np.ndarray
    # The bundle that goes with such a change.
    following: Callable[[np.ndarray], Bundle]


def focal_model(bundle: Bundle, seen: Sightings, scale_px: float, trust: np.ndarray) -> FocalModel:
    """A focal length's derivative is cancelled as residuals are; what is left of it shows that length."""
    problem = _Problem(seen, 1, scale_px, trust, usual_nearness(bundle.points))
    residuals, weights, _ = problem.evaluate(bundle)
    derivatives = np.moveaxis(seen.to_px * residuals[:, None, 2:4], 2, 0)
    step = problem.step(bundle, residuals, weights, 1e-8)[1]
    gradients, steps = np.swapaxes(
        [problem.step(bundle, np.c_[each, residuals[:, 2:]], weights, 1e-8, False) for each in derivatives],
        0,
        1,
    )
    weighted = (derivatives * weights[:, None]).reshape(2, -1)
    return FocalModel(
        curvature=weighted @ derivatives.reshape(2, -1).T + gradients @ steps.T,
        slope=weighted @ residuals[:, :2].ravel() + gradients @ step,
        following=lambda change: problem.moved(bundle, step + change @ steps),
    )


def _extent(bundle: Bundle) -> float:
    return float(np.linalg.norm(bundle.centres - bundle.centres[0]))


def _resized(bundle: Bundle, factor: float) -> Bundle:
    """One fixed camera leaves the scale free, and it would creep from one adjustment to the next."""
    anchor, points = bundle.centres[0], bundle.points.copy()
    points[:, ORIGIN] = anchor + factor * (points[:, ORIGIN] - anchor)
    points[:, NEARNESS] /= factor
    return Bundle(bundle.rotations, anchor + factor * (bundle.centres - anchor), points)
