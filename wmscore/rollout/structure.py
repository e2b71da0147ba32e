"""A map of points and keyframes at one scale, grown for as long as the camera sees points of known depth."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from wmscore.rollout import bundle
from wmscore.rollout.bundle import DIRECTION, NEARNESS, ORIGIN, Bundle, Sightings
from wmscore.rollout.tracking import MIN_TRACKS
from wmscore.rollout.views import ORIGIN_POSE, PARALLAX_PX, UNIT_CAMERA, Pose, Views, bearings, with_the_scene

KEYFRAME_FLOW_PX = 6.0
# A shift of the whole picture shows no depth. Counted in full, a shake would fill the map with such frames.
SHIFT_DISCOUNT = 0.75
DEPTH_KNOWN_PX = 2.0
OUTLIER_PX = 3.0
LOSS_PX = 0.5
START_KEYFRAMES = 8
HEAD_KEYFRAMES = 12
# Adjustments reach a bounded way back, which keeps time linear in the length of the video.
LOCAL_WINDOW = 5
WIDE_WINDOW = 40
NEAR_POINTS = 60
# A turn this wide, with less travel than this share of the scene's depth, carries no scale.
SPIN_DEG, SPIN_TRAVEL = 45.0, 0.15


def _bundle(poses: list[Pose], points: np.ndarray) -> Bundle:
    return Bundle(np.array([p.rotation for p in poses]), np.array([p.centre for p in poses]), points)


def _across(directions: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """The part of each vector at right angles to its unit direction."""
    return vectors - directions * np.einsum("ni,ni->n", directions, vectors)[:, None]


def robust_loss(state: Bundle, seen: Sightings, polish: bool) -> tuple[float, np.ndarray]:
    """Its scale and each sighting's weight follow the errors at hand: a generated scene is not rigid."""
    squares = bundle.squared_errors_px(state, seen)
    typical = max(float(np.median(squares)), 0.05**2)
    if not polish:
        return max(3 * np.sqrt(typical), LOSS_PX), np.ones(len(squares))
    # A track that slides, or sits on something that moves, is off in all of its frames.
    per_track = np.bincount(seen.point, squares) / (np.bincount(seen.point) - 1.5)
    return 3 * np.sqrt(typical), 1 / (1 + per_track[seen.point] / (4 * typical))


class Map:
    def __init__(self, views: Views) -> None:
        self.views = views
        self.frames: list[int] = []
        self.poses: list[Pose] = []
        self.points = np.zeros((views.n_tracks, 7))
        self.has_depth = np.zeros(views.n_tracks, bool)
        self.is_mapped = np.zeros(views.n_tracks, bool)
        self.usual_nearness = 1.0
        self.residuals_px: list[float] = []

    def add(self, frame: int, pose: Pose) -> None:
        """Takes in a keyframe and its new points, and triangulates those whose depth is still open."""
        ids = self.views.ids[frame]
        rays = bearings(self.views.xy[frame]) @ pose.rotation
        points = self.points[ids]
        new = ~points[:, DIRECTION].any(axis=1)
        self.is_mapped[ids[~new]] = True
        points[new, ORIGIN], points[new, DIRECTION] = pose.centre, rays[new]
        baseline = _across(rays, points[:, ORIGIN] - pose.centre)
        disparity = -(points[:, DIRECTION] * baseline).sum(axis=1)
        prior = (0.2 * self.views.pixel / self.usual_nearness) ** 2
        nearness = (disparity + prior * self.usual_nearness) / ((baseline**2).sum(axis=1) + prior)
        points[:, NEARNESS] = np.where(self.has_depth[ids], points[:, NEARNESS], np.maximum(nearness, 0))
        self.points[ids] = points
        self.frames.append(frame)
        self.poses.append(pose)

    def locate(self, frame: int, only_with_depth: bool = False) -> Pose | None:
        """A frame's pose from the points that it shares with the map."""
        import poselib

        ids = self.views.ids[frame]
        usable = np.flatnonzero(self.has_depth[ids] if only_with_depth else self.is_mapped[ids])
        # Far points agree with any position, so the nearest are all kept and the others thinned.
        usable = usable[np.argsort(-self.points[ids[usable], NEARNESS], kind="stable")]
        usable = np.r_[usable[:NEAR_POINTS], usable[NEAR_POINTS :: 1 + len(usable) // (2 * NEAR_POINTS)]]
        if len(usable) < MIN_TRACKS:
            return None
        points = self.points[ids[usable]]
        distances = 1 / np.maximum(points[:, NEARNESS, None], 1e-4 * self.usual_nearness)
        pose, found = poselib.estimate_absolute_pose(
            self.views.xy[frame][usable],
            points[:, ORIGIN] + distances * points[:, DIRECTION],
            UNIT_CAMERA,
            self.views.ransac_options(OUTLIER_PX),
            {"loss_scale": LOSS_PX * self.views.pixel, "max_iterations": 10},
        )
        return Pose.of(pose.R, pose.t) if found["num_inliers"] >= max(MIN_TRACKS, len(usable) / 4) else None

    def adjust(self, window: int, iterations: int, polish: bool = False) -> None:
        """Refines the last `window` keyframes and their points."""
        first = max(len(self.frames) - 2 * window - LOCAL_WINDOW, 0)
        n_fixed = max(len(self.frames) - window - first, 1)
        ids, seen = self._sightings(self.frames[first:], n_fixed)
        state = _bundle(self.poses[first:], self.points[ids])
        scale_px, trust = robust_loss(state, seen, polish)
        state = bundle.adjust(state, seen, n_fixed, scale_px, iterations, trust)
        self.poses[first:] = map(Pose, state.rotations, state.centres)
        self.points[ids] = state.points

        squares = bundle.squared_errors_px(state, seen)
        last = np.cumsum(np.bincount(seen.point)) - 1
        if polish:
            self.residuals_px.append(float(np.sqrt(np.median(squares))))
        fits = squares[last] < OUTLIER_PX**2
        trusted = state.points[fits & self.has_depth[ids]]
        self.usual_nearness = bundle.usual_nearness(trusted if len(trusted) else state.points)
        baseline = _across(
            state.points[:, DIRECTION], state.points[:, ORIGIN] - state.centres[seen.camera[last]]
        )
        parallax = np.linalg.norm(baseline, axis=1) * state.points[:, NEARNESS]
        self.has_depth[ids] = fits & (self.has_depth[ids] | (parallax > DEPTH_KNOWN_PX * self.views.pixel))

    def as_bundle(self) -> tuple[Bundle, Sightings]:
        ids, seen = self._sightings(self.frames, n_fixed=1)
        return _bundle(self.poses, self.points[ids]), seen

    def misfit(self, n_keyframes: int) -> float:
        """The mean robust error in the first keyframes, by which rival maps of them are compared."""
        ids, seen = self._sightings(self.frames[:n_keyframes], n_fixed=0)
        squares = bundle.squared_errors_px(_bundle(self.poses[:n_keyframes], self.points[ids]), seen)
        later = np.flatnonzero(np.diff(seen.point) == 0) + 1
        voters = np.bincount(seen.point[later], with_the_scene(seen.xy[later] - seen.xy[later - 1])) > 0
        return float(np.log1p(np.minimum(squares[voters[seen.point]], OUTLIER_PX**2) / LOSS_PX**2).mean())

    def _sightings(self, frames: list[int], n_fixed: int) -> tuple[np.ndarray, Sightings]:
        """The tracks that a free frame and one other see, and all their sightings in `frames`."""
        ids = np.concatenate([self.views.ids[frame] for frame in frames])
        camera = np.repeat(np.arange(len(frames)), [len(self.views.ids[frame]) for frame in frames])
        xy = np.concatenate([self.views.xy[frame] for frame in frames])
        to_px = np.concatenate([self.views.to_px[frame] for frame in frames])
        offset = ids - ids.min()
        useful = (np.bincount(offset) > 1) & (np.bincount(offset, camera >= n_fixed) > 0)
        kept = np.flatnonzero(useful[offset])
        kept = kept[np.argsort(offset[kept], kind="stable")]
        point = (np.cumsum(useful) - 1)[offset[kept]]
        return np.flatnonzero(useful) + ids.min(), Sightings(point, camera[kept], xy[kept], to_px[kept])


def _next_keyframe(views: Views, last: int) -> int | None:
    """The first frame that differs enough from `last`, or at which the camera turned back before that."""
    farthest, widest_px = last, 0.0
    for frame in range(last + 1, len(views)):
        before, after = views.matches(last, frame)
        if len(before) < MIN_TRACKS:
            break
        flow = after - before
        shift = np.median(flow, axis=0)
        flow_px, spread_px = (
            np.quantile(np.linalg.norm(flow - share * shift, axis=1), 0.85) / views.pixel
            for share in (SHIFT_DISCOUNT, 1)
        )
        if spread_px > widest_px:
            farthest, widest_px = frame, spread_px
        elif widest_px > max(PARALLAX_PX, 2 * spread_px):
            return farthest
        lasting = views.n_shared(last, frame + 1) if frame + 1 < len(views) else 0
        if flow_px > KEYFRAME_FLOW_PX or lasting < max(0.6 * len(views.ids[last]), MIN_TRACKS):
            return frame
    return None


def _keyframes(views: Views, start: int) -> Iterator[int]:
    """From `start` until the tracks break."""
    frame: int | None = start
    while frame is not None:
        yield frame
        frame = _next_keyframe(views, frame)


def _from_poses(views: Views, poses: dict[int, Pose | None], usual_nearness: float) -> Map | None:
    built = Map(views)
    built.usual_nearness = usual_nearness
    for frame, pose in poses.items():
        if pose is None:
            return None
        built.add(frame, pose)
    return built


def _start(views: Views, frames: list[int]) -> Map | None:
    """A map of the first keyframes.

    Two views often fit a wrong motion as well as the right one, so each candidate is tried on three.
    """
    first, last = frames[0], frames[-1]
    triple = list(dict.fromkeys((first, frames[len(frames) // 2], last)))
    tried = []
    for other in triple[1:]:
        for pose in views.motions(first, other):
            pair = Map(views)
            pair.add(first, ORIGIN_POSE)
            pair.add(other, Pose(pose.rotation, 0.1 * pose.centre / np.linalg.norm(pose.centre)))
            pair.adjust(1, iterations=2)
            if trial := _from_poses(views, {f: pair.locate(f) for f in triple}, pair.usual_nearness):
                trial.adjust(2, iterations=8)
                tried.append(trial)
    if not tried:
        return None
    best = min(tried, key=lambda trial: trial.misfit(3))
    built = _from_poses(views, {frame: best.locate(frame) for frame in frames}, best.usual_nearness)
    if built:
        built.adjust(len(frames), iterations=10)
    return built


def _spins(built: Map, pose: Pose) -> bool:
    """Whether the camera has turned on the spot. Noise then passes for parallax, and the scale runs away."""
    for earlier in reversed(built.poses[-WIDE_WINDOW:]):
        if earlier.rotation[2] @ pose.rotation[2] < np.cos(np.radians(SPIN_DEG)):
            return bool(np.linalg.norm(earlier.centre - pose.centre) * built.usual_nearness < SPIN_TRAVEL)
    return False


def _extend(built: Map, keyframes: Iterable[int]) -> None:
    """Adds keyframes for as long as they see enough points of known depth."""
    for frame in keyframes:
        pose = built.locate(frame, only_with_depth=True)
        # The last frames are too few for a map of their own.
        if pose is None or (_spins(built, pose) and frame + START_KEYFRAMES < len(built.views)):
            return
        built.add(frame, pose)
        built.adjust(LOCAL_WINDOW, iterations=3)
        if len(built.frames) % (WIDE_WINDOW // 2) == 0:
            built.adjust(WIDE_WINDOW, iterations=4, polish=True)


def _grow(views: Views, keyframes: list[int]) -> Map | None:
    enough = max(0.3 * len(views.ids[keyframes[0]]), 2 * MIN_TRACKS)
    n_opening = 2 + sum(
        views.n_shared(keyframes[0], frame) >= enough for frame in keyframes[2:START_KEYFRAMES]
    )
    built = _start(views, keyframes[:n_opening]) if len(keyframes) > 1 else None
    if built:
        _extend(built, keyframes[n_opening:])
    return built


def reconstruct(views: Views, start: int) -> Map | None:
    """The map that grows from frame `start`, or None where no motion fits its first frames.

    A bad start bends all that follows while its errors still look normal. So the first keyframes are
    solved from both ends, and the better fit goes on.
    """
    keyframes = _keyframes(views, start)
    head = list(islice(keyframes, HEAD_KEYFRAMES))
    forward, backward = _grow(views, head), _grow(views, head[::-1])
    if backward:
        backward.frames.reverse()
        backward.poses.reverse()
    candidates = [built for built in (forward, backward) if built and built.frames[0] == start]
    if not candidates:
        return None
    for candidate in candidates:
        candidate.adjust(HEAD_KEYFRAMES, iterations=3)
    # The longer map has more to fit, so it is forgiven a little.
    common = min(len(candidate.frames) for candidate in candidates)
    built = min(candidates, key=lambda each: each.misfit(common) / (1.2 if len(each.frames) > common else 1))
    if built.frames == head:
        _extend(built, keyframes)
    for _ in range(2):
        built.adjust(WIDE_WINDOW, iterations=8, polish=True)
    return built
