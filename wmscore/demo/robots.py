"""A rendered robot benchmark in WM4VLA's layout, and checkpoints with known faults."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from wmscore import storage
from wmscore.inputs.benchmarks import SPLIT_FILE
from wmscore.inputs.encoding import h264

_DATASETS = ("kitchen", "workshop")
_SLIGHT_BLUR = 2.4
_LINK_LENGTHS = np.array([0.38, 0.3, 0.12])


@dataclass(frozen=True)
class Episode:
    """A three-link arm that sweeps over a cluttered table."""

    seed: int
    length: int
    size: tuple[int, int]  # height, width
    # Scales how far the arm sweeps.
    reach: float = 1.0

    @cached_property
    def _table(self) -> np.ndarray:
        rng, (height, width) = np.random.default_rng(self.seed), self.size
        grain = cv2.resize(
            rng.normal(0, 14, (height // 2, 6)), (width, height), interpolation=cv2.INTER_CUBIC
        )
        table = (rng.uniform(90, 190, 3) + grain[..., None]).clip(0, 255).astype(np.uint8)
        for _ in range(14):
            centre, sides = rng.uniform(0, (width, height)), rng.uniform(0.06, 0.2, 2) * height
            corners = cv2.boxPoints((tuple(centre), tuple(sides), rng.uniform(0, 90))).astype(np.int32)
            cv2.fillConvexPoly(table, corners, rng.uniform(20, 240, 3).tolist(), cv2.LINE_AA)
        return table

    def _joints(self, progress: float) -> np.ndarray:
        rng, (height, width) = np.random.default_rng([self.seed, 1]), self.size
        start, sweep = rng.uniform(-0.5, 0.5, 3), rng.choice([-1, 1]) * rng.uniform(0.4, 0.7, 3)
        angles = np.cumsum(start + self.reach * sweep * (progress - 0.5))
        links = height * _LINK_LENGTHS[:, None] * np.c_[np.sin(angles), -np.cos(angles)]
        return np.cumsum([(width / 2, height), *links], axis=0).round().astype(np.int32)

    def frames(self, speed: float = 1.0) -> list[np.ndarray]:
        thickness = max(self.size[0] // 14, 2)
        frames = []
        for progress in np.linspace(0, speed, self.length):
            frame, joints = self._table.copy(), self._joints(progress)
            cv2.polylines(frame, [joints], False, (235, 235, 240), thickness, cv2.LINE_AA)
            for x, y in joints.tolist():
                cv2.circle(frame, (x, y), thickness * 2 // 3, (40, 45, 60), -1, cv2.LINE_AA)
            frames.append(frame)
        return frames

    def skeleton(self) -> list[np.ndarray]:
        return [
            cv2.polylines(np.zeros_like(self._table), [self._joints(progress)], False, (255, 255, 255), 2)
            for progress in np.linspace(0, 1, self.length)
        ]

    def blurred(self, sigma: float) -> list[np.ndarray]:
        """The blur grows over the rollout, up to `sigma` pixels."""
        sigmas = np.linspace(0.1, sigma, self.length)
        return [cv2.GaussianBlur(frame, (0, 0), s) for frame, s in zip(self.frames(), sigmas, strict=True)]

    def heedless(self) -> list[np.ndarray]:
        """The arm goes the other way."""
        return self.frames(speed=-0.5)

    def flickering(self) -> list[np.ndarray]:
        gains = np.resize([1.0, 0.8], self.length)
        return [
            cv2.convertScaleAbs(f, alpha=gain)
            for f, gain in zip(self.blurred(_SLIGHT_BLUR), gains, strict=True)
        ]


# The fault of each checkpoint, and how to render it.
CHECKPOINTS: dict[str, tuple[str, Callable[[Episode], list[np.ndarray]]]] = {
    "step_1000": ("blurs badly", lambda episode: episode.blurred(4.0)),
    "step_2000": ("moves the arm too slowly", lambda episode: episode.frames(speed=0.6)),
    "step_3000": ("blurs slightly", lambda episode: episode.blurred(_SLIGHT_BLUR)),
    "step_4000": ("flickers", Episode.flickering),
    "step_5000": ("is sharp, but ignores its actions", Episode.heedless),
}


def write_robots(folder: str, samples: int, length: int, size: tuple[int, int]) -> None:
    """Writes `folder/benchmark` and `folder/generations`."""
    rows = []
    for seed in range(samples):
        episode = Episode(seed, length, size, reach=0.3)
        place = {"dataset": _DATASETS[seed % len(_DATASETS)], "episode": f"episode_{seed}", "camera": "front"}
        path = "/".join(place.values())
        storage.write(f"{folder}/benchmark/{path}/rgb.mp4", h264(episode.frames()))
        storage.write(f"{folder}/benchmark/{path}/gripper_scenario.mp4", h264(episode.skeleton()))
        for name, (_, render) in CHECKPOINTS.items():
            storage.write(f"{folder}/generations/{name}/{path}/gen.mp4", h264(render(episode)))
        rows.append({"embodiment": "robot", **place})
    storage.write(f"{folder}/benchmark/{SPLIT_FILE}", json.dumps({"samples": rows}, indent=1).encode())
