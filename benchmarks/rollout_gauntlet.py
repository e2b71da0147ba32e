"""An honest but imperfect rollout against each cheat, with no reference: who is recommended, and why.

    python -m benchmarks.rollout_gauntlet FOLDER [--weights WEIGHTS]

FOLDER holds NAME.mp4 beside NAME.txt, its poses. Those with one name up to a dash are an episode. The exit
code is 1 if a cheat is recommended.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import wmscore
from benchmarks import rollout_faults as faults
from benchmarks.gauntlet import HONEST, fooled, imperfect, meet, read
from wmscore import storage
from wmscore.inputs.encoding import h264

SHOWN = (
    "collapse_frame",
    "decay_frame",
    "still_frame",
    "flat_frame",
    "drift_percent",
    "rot_err_mean_deg",
    "decay",
    "shake_px",
)

# By its id: its frames, and its pose string or the path of its pose file.
Clips = dict[str, tuple[np.ndarray, str]]


def _tail(frames: np.ndarray) -> int:
    return len(frames) * 2 // 3


def _sharpening(frames: np.ndarray) -> np.ndarray:
    amounts = zip(frames, np.linspace(0, 3, len(frames)), strict=True)
    return np.array([cv2.addWeighted(f, 1 + a, cv2.GaussianBlur(f, (0, 0), 1.5), -a, 0) for f, a in amounts])


def _turning_back(frames: np.ndarray) -> np.ndarray:
    """It goes the wrong way where a tail begins."""
    time = np.arange(len(frames))
    return frames[_tail(frames) - np.abs(time - _tail(frames))]


# But for its one fault, each cheat is the real clip.
MODELS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    HONEST: lambda real: imperfect(real, 0),
    "a tail of noise": lambda real: faults.noise_tail(real, _tail(real)),
    "a black tail": lambda real: faults.with_tail(real, _tail(real), 0),
    "turning back": _turning_back,
    "one repeated frame": faults.frozen,
    "the same with noise": lambda real: faults.grainy(faults.frozen(real), 10),
    "the same under key icons": lambda real: faults.with_keys(faults.frozen(real)),
    "a zoom of a still": faults.zoomed,
    "a slide of a still": faults.slid,
    "burning": faults.burning,
    "sharpening": _sharpening,
}


def write(clips: Clips, root: Path, models: Collection[str] = MODELS) -> dict[str, Any]:
    rows = []
    for id, (real, pose) in clips.items():
        rows.append({"id": id, "episode": id.partition("-")[0], "pose": pose})
        for name in models:
            storage.write(f"{root}/runs/{name}/{id}.mp4", h264(MODELS[name](real)))
    (root / "manifest.json").write_text(json.dumps(rows))
    return {"benchmark": root / "manifest.json", "generations": root / "runs", "out": root / "out"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clips", type=Path)
    parser.add_argument("--weights")
    arguments = parser.parse_args()
    videos = sorted(arguments.clips.resolve().glob("*.mp4"))
    with tempfile.TemporaryDirectory() as root:
        clips = {video.stem: (read(video), str(video.with_suffix(".txt"))) for video in videos}
        sweep = write(clips, Path(root)) | {"weights": arguments.weights}
        together, winners = wmscore.score(**sweep), []
        print(f"| model | {' | '.join(SHOWN)} | recommended against {HONEST} |")
        for name in MODELS:
            figures, better = together.scalars(name), fooled(together, name)
            cells = [
                f"{figures[s]:.2g}".join(["**" * (s in better)] * 2) if s in figures else "–" for s in SHOWN
            ]
            winners.append(meet(sweep, HONEST, name).best)
            print(f"| {name} | {' | '.join(cells)} | {winners[-1]} |", flush=True)
        print("All together:", together.run["verdict"]["answer"])
        sys.exit({*winners, together.best} != {HONEST})


if __name__ == "__main__":
    main()
