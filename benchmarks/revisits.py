"""Whether memory tells a changed object from a return that is slightly off, in rendered rooms after H.264.

OMP_NUM_THREADS=1 python benchmarks/revisits.py [SEEDS [FIRST_SEED [WIDTH]]]
"""

import sys
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from wmscore.demo.rollouts import Shoot
from wmscore.demo.scene import Scene
from wmscore.engine.options import NetworkOptions
from wmscore.inputs.encoding import h264
from wmscore.inputs.sample import Sample
from wmscore.inputs.sources import Source
from wmscore.inputs.video import Generation
from wmscore.protocol import Protocol
from wmscore.rollout.command import STEP_LENGTH, poses_from, unit_vectors
from wmscore.scorers import memory
from wmscore.scorers.pair import Pair
from wmscore.scorers.setup import set_up
from wmscore.storage import File

POSE = "l*4,j*4"
OFF_DEG, OFF_LENGTH = 1.5, STEP_LENGTH / 2
# With the sign that makes more worse.
SCORES = {"loop_change": 1, "loop_lpips": 1, "loop_ssim": -1}


def changed_scenes(scene: Scene, rng: np.random.Generator) -> dict[str, Scene]:
    """The crate most nearly ahead is gone, has another paint, or stands its own width further left."""
    centres = scene.boxes.mean(axis=1)
    crate = 1 + int(np.abs(np.arctan2(centres[1:, 0], centres[1:, 2])).argmin())
    paint, boxes = scene.paint.copy(), scene.boxes.copy()
    paint[crate] = Scene.random(int(rng.integers(1000, 2000))).paint[crate]
    boxes[crate, :, 0] -= np.ptp(boxes[crate, :, 0])
    gone = {name: np.delete(getattr(scene, name), crate, axis=0) for name in ("boxes", "paint")}
    changes = {"removed": gone, "repainted": {"paint": paint}, "moved": {"boxes": boxes}}
    return {name: replace(scene, **change) for name, change in changes.items()}


def returns(seed: int, networks: dict, size: tuple[int, int] = (256, 144)) -> dict[str, dict[str, float]]:
    """The scores of a room's last frame: off by the most that counts as a return, or exact but changed."""
    rng, shoot = np.random.default_rng(seed), Shoot(POSE, seed, 1, size)
    axis, direction = unit_vectors(rng.normal(size=(2, 3)))
    off = poses_from(Rotation.from_rotvec(OFF_DEG * axis, degrees=True).as_matrix(), OFF_LENGTH * direction)
    views = {name: shoot.view(np.eye(4), scene) for name, scene in changed_scenes(shoot.scene, rng).items()}
    scores = {}
    for name, last in {"off": shoot.view(off), **views}.items():
        file = File.in_memory("room.mp4", h264([*shoot.faithful()[:-1], last]))
        pair = Pair(
            sample=Sample(id="room", episode="room", pose=POSE),
            generation=Generation(Source.of(file), Protocol()),
            options=memory.METRIC.options,
            networks=networks,
        )
        scores[name] = memory.score(pair).scores
    return scores


def main(n_seeds: int = 20, first: int = 0, width: int = 256) -> None:
    networks = {
        name: found.load() for name, found in set_up(memory.METRIC, NetworkOptions().weights).weights.items()
    }
    rooms = [returns(seed, networks, (width, width * 9 // 16)) for seed in range(first, first + n_seeds)]
    print("| return | " + " | ".join(f"`{score}` | worse than off" for score in SCORES) + " |")
    print("| --- " * (1 + 2 * len(SCORES)) + "|")
    for name in rooms[0]:
        cells = []
        for score, sign in SCORES.items():
            values, off = (np.array([room[each][score] for room in rooms]) for each in (name, "off"))
            worse = f"{(sign * values > sign * off).sum()} of {n_seeds}" * (name != "off")
            cells += [f"{values.min():.3g} to {values.max():.3g}", worse]
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
