"""Writes the inputs of every metric, scores them with this wmscore, and archives both.

    python -m tests.formats.write_archive WEIGHTS ARCHIVE.tar.xz

Run it with a release that brings a new format, and never for an archive that exists.
`python -m tests.support.weights WEIGHTS` builds weights that serve.
"""

import io
import json
import os
import pickle
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

from tests.support.small_models import write_small_models
from wmscore.demo.rollouts import Shoot
from wmscore.inputs.encoding import h264

# By output folder. Paths start at the archive's root.
COMMANDS = {
    "robots": "run --benchmark benchmark --generations generations --metrics all,latent_l2 --protocol native",
    "options": "run --benchmark manifest.json --generations generations "
    "--metrics ssim,fvd,drift,jitter,memory "
    "--ssim-window uniform --fvd-resize crop --frames-per-step 2 --intrinsics 0.5,0.8,0.5,0.5 --force-loop "
    "--window 9 --size 64x96 --context 2 --crop 0,0,1,1 --array-range 0,1 --no-baselines",
    "rollouts": "run --benchmark manifest.json --generations rollouts --metrics drift,jitter,quality",
    "batch": "batch generations/step_1 --pose w*4",
    "probe": "probe saved --attentive-epochs 1",
}


def put(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content)


def npz(**arrays):
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def write_clips():
    rows = []
    for seed, pose in enumerate(("w*4", "l*2,j*2")):
        shoot, id = Shoot(pose, seed, frames_per_step=2, size=(128, 80)), f"droid/{seed}/left"
        skeleton = np.zeros_like(shoot.faithful())
        skeleton[:, 20:60, 30:34] = 255
        put(f"benchmark/{id}/rgb.mp4", h264(shoot.faithful()))
        put(f"benchmark/{id}/gripper_scenario.mp4", h264(skeleton))
        put(f"benchmark/{id}/caption.pickle", pickle.dumps({"caption": "a room"}))
        meta = npz(camera_extrinsic=np.linalg.inv(shoot.c2w), ee_pose=shoot.c2w)
        put(f"benchmark/{id}/episode_meta.npz", meta)
        put(f"generations/step_1/{id}.mp4", h264(shoot.shaking(), crf=30))
        put(f"generations/step_2/{id}.mp4", h264(shoot.faithful(), crf=26))
        # On the first sample it lacks jitter_score, and by its own fault direction_err_deg.
        put(f"rollouts/stalls/{id}.mp4", h264(shoot.shaking() if seed else shoot.frozen(), crf=0))
        put(f"rollouts/moves/{id}.mp4", h264(shoot.faithful(), crf=26))
        rows.append({"id": id, "video": f"benchmark/{id}/rgb.mp4", "pose": pose, "prompt": "a room"})
    rows[0]["intrinsics"] = "0.505,0.808,0.5,0.5"
    put("manifest.json", json.dumps(rows).encode())


def write_saved():
    for step, noise in ((1, 2.0), (2, 0.5)):
        random = np.random.default_rng(0)
        labels = np.arange(24) % 3
        x = (random.normal(size=(3, 1, 8))[labels] + noise * random.normal(size=(24, 2, 8))).astype("f")
        target = random.normal(size=(6, 3, 3))
        pred = target + noise * random.normal(size=target.shape)
        arrays = {"train_x": x[:16], "train_y": labels[:16], "test_x": x[16:], "test_y": labels[16:]}
        arrays |= {"pred": pred, "target": target, "pred_points": pred, "target_points": target}
        scores = np.eye(6) + noise * random.normal(size=(6, 6))
        arrays |= {"similarity": scores, "logits": scores, "labels": np.arange(6), "success": scores[0] > 0}
        put(f"saved/step_{step}.npz", npz(**arrays))


if __name__ == "__main__":
    weights, archive = (Path(argument).resolve() for argument in sys.argv[1:])
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="stored-") as root:
        os.chdir(root)
        write_clips()
        write_saved()
        write_small_models(shutil.copytree(weights, Path("weights")))
        environment = os.environ | {"WMSCORE_WEIGHTS": "weights", "WMSCORE_DEVICE": "cpu"}
        for name, command in COMMANDS.items():
            arguments = [*command.split(), "--out", f"out/{name}"]
            subprocess.run([sys.executable, "-m", "wmscore", *arguments], env=environment, check=True)
        shutil.rmtree("weights")
        # Nothing reads the pictures back, and they are most of the bytes.
        for path in (*Path("out").rglob("*.png"), *Path("out").rglob("report.html")):
            path.unlink()
        put("commands.json", json.dumps(COMMANDS, indent=1).encode())
        with tarfile.open(archive, "x:xz") as file:
            file.add(".")
