"""Rendered camera rollouts with known faults: a manifest benchmark and its checkpoints."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from wmscore import storage
from wmscore.demo.scene import FRONT_WALL, Scene
from wmscore.inputs.encoding import h264
from wmscore.rollout.command import assumed_intrinsics, parse_pose_string, poses_from
from wmscore.rollout.odometry import chain, steps_between

FINAL_BLUR_PX = 3.0


@dataclass(frozen=True)
class Shoot:
    """A camera that follows a pose string through a random room. Each fault is a method."""

    pose: str
    seed: int = 0
    frames_per_step: int = 4
    size: tuple[int, int] = (256, 144)

    @cached_property
    def scene(self) -> Scene:
        return Scene.random(self.seed)

    @cached_property
    def c2w(self) -> np.ndarray:
        command = parse_pose_string(self.pose)
        return command.at_frames((len(command.c2w) - 1) * self.frames_per_step + 1, self.frames_per_step)

    def view(self, c2w: np.ndarray, scene: Scene | None = None) -> np.ndarray:
        return (scene or self.scene).render(c2w, assumed_intrinsics(*self.size)[0], self.size)

    @cached_property
    def _faithful(self) -> list[np.ndarray]:
        return [self.view(c2w) for c2w in self.c2w]

    def faithful(self) -> list[np.ndarray]:
        return self._faithful

    def frozen(self) -> list[np.ndarray]:
        return [self.view(self.c2w[0])] * len(self.c2w)

    def straying(self, from_frame: int | None = None) -> list[np.ndarray]:
        """From two thirds of the way, unless told, it also slides to the right and turns by 0.3° a frame."""
        start = len(self.c2w) * 2 // 3 if from_frame is None else from_frame
        steps = steps_between(self.c2w)
        turn = cv2.Rodrigues(np.radians([0, 0.3, 0]))[0]
        steps[start:] = steps[start:] @ poses_from(turn, np.array([0.06 / self.frames_per_step, 0, 0]))
        return self.faithful()[:start] + [self.view(c2w) for c2w in chain(steps)[start:]]

    def shaking(self, px: float = 1.0, alternating: bool = False) -> list[np.ndarray]:
        """Each frame but the first is shifted by up to `px` each way."""
        shifts = np.random.default_rng(self.seed).uniform(-px, px, (len(self.c2w), 2))
        if alternating:
            shifts = np.resize([[px, 0.0], [-px, 0.0]], shifts.shape)
        shifts[0] = 0
        return [
            cv2.warpAffine(
                frame,
                np.c_[np.eye(2), shift],
                self.size,
                flags=cv2.INTER_CUBIC,
                borderMode=cv2.BORDER_REFLECT,
            )
            for frame, shift in zip(self.faithful(), shifts, strict=True)
        ]

    def blurring(self) -> list[np.ndarray]:
        """Blur grows evenly over the last 60% of the frames."""
        sigmas = np.interp(np.linspace(0, 1, len(self.c2w)), (0.4, 1), (0, FINAL_BLUR_PX))
        return [
            cv2.GaussianBlur(frame, (0, 0), sigma) if sigma else frame
            for frame, sigma in zip(self.faithful(), sigmas, strict=True)
        ]

    def forgetting(self) -> list[np.ndarray]:
        """The wall ahead is repainted halfway, if the camera is looking elsewhere then."""
        half = len(self.c2w) // 2
        if self.c2w[half, 2, 2] > 0.15:
            return self.faithful()
        changed = self.scene.repainted(FRONT_WALL, self.seed + 1)
        return self.faithful()[:half] + [self.view(c2w, changed) for c2w in self.c2w[half:]]


CHECKPOINTS: dict[str, Callable[[Shoot], list[np.ndarray]]] = {
    "faithful": Shoot.faithful,
    "strays": Shoot.straying,
    "shakes": Shoot.shaking,
    "blurs": Shoot.blurring,
    "forgets": Shoot.forgetting,
}

# Each travels, looks aside until the wall ahead is out of view, and retraces its steps.
POSES = ("w*6,l*28,j*28,s*6", "s*6,j*28,l*28,w*6", "d*6,l*28,j*28,a*6", "a*6,j*28,l*28,d*6")
_DEMO_SIZE = (192, 108)


def write_rollouts(folder: Path, n_samples: int = 4) -> tuple[Path, Path]:
    """Renders into `folder`, and returns the paths to give as the benchmark and as the generations."""
    manifest, generations = folder / "manifest.jsonl", folder / "generations"
    rows = [{"id": f"room-{seed}", "pose": POSES[seed % len(POSES)]} for seed in range(n_samples)]
    for seed, row in enumerate(rows):
        shoot = Shoot(row["pose"], seed, frames_per_step=1, size=_DEMO_SIZE)
        for name, film in CHECKPOINTS.items():
            storage.write(f"{generations}/{name}/{row['id']}.mp4", h264(film(shoot), fps=16))
    manifest.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return manifest, generations
