"""What the dino metric's state probe reads from real robot episodes, and from delayed or frozen copies.

python benchmarks/state_probe.py EPISODES

Each folder of EPISODES is a DROID episode as Ctrl-World publishes it: 0.mp4 and 1.mp4 from the fixed cameras,
2.mp4 from the wrist, and annotation.json, whose `states` begin with the position and end with the gripper.
"""

import argparse
import json
import os
from pathlib import Path

import cv2
import numpy as np

from wmscore import storage
from wmscore.inputs.sources import Source
from wmscore.inputs.video import Clip
from wmscore.networks import weights
from wmscore.networks.dino import Dino
from wmscore.protocol import Protocol
from wmscore.schema import Null
from wmscore.scorers import dino
from wmscore.scorers.robot_state import LEAST_REAL_R2, probe_scores

WINDOW = 49
BLUR_SIGMA_PX = 1.5


def versions(encoder: Dino, video: Path) -> dict[str, np.ndarray]:
    """The features of a clip and of its faulty copies."""
    clip = Clip(Source.of(storage.find(str(video.resolve()))), Protocol())
    frames = next(clip.chunks(WINDOW))
    blurred = np.stack([cv2.GaussianBlur(frame, (0, 0), BLUR_SIGMA_PX) for frame in frames])
    real, soft = (encoder.encode(pixels)[1] for pixels in (frames, blurred))
    delayed = {f"{n} frames late": real[np.maximum(np.arange(len(real)) - n, 0)] for n in (2, 5, 10)}
    return {"real": real, "blurred": soft, **delayed, "frozen": real[[0] * len(real)]}


def report(title: str, clips: list[tuple[np.ndarray, dict[str, np.ndarray]]]) -> None:
    scores: dict[str, list[float]] = {}
    for state, features in clips:
        for name, generated in features.items():
            found = probe_scores(state[1 : len(generated)], features["real"][1:], generated[1:])
            if not isinstance(found, Null):
                scores.setdefault(name, []).append(found[1])
    real = np.array(scores["real"])
    print(f"\n{title}: {len(real)} of {len(clips)} clips scored, {sum(real >= LEAST_REAL_R2)} of them usable")
    print("| frames | median R² | lowest | highest | clips below their real frames |\n" + "| --- " * 5 + "|")
    for name, values in scores.items():
        figures = " | ".join(f"{pick(values):.2f}" for pick in (np.median, min, max))
        print(f"| {name} | {figures} | {sum(values < real)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("episodes", type=Path)
    parser.add_argument("--cameras", nargs="+", default=["0", "1"])
    options = parser.parse_args()
    encoder = weights.resolve(dino.network(), os.environ.get("WMSCORE_WEIGHTS")).load()
    clips = [
        (np.array(json.loads(path.read_text())["states"]), versions(encoder, path.with_name(f"{camera}.mp4")))
        for path in sorted(options.episodes.glob("*/annotation.json"))
        for camera in options.cameras
    ]
    report("position", [(states[:, :3], features) for states, features in clips])
    report("gripper", [(states[:, -1:], features) for states, features in clips])
