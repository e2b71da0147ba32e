"""wmscore's odometry beside COLMAP's, in accuracy and CPU time, on clips with known poses.

    pip install pycolmap
    OMP_NUM_THREADS=1 python -m benchmarks.odometry FOLDER     # NAME.mp4 beside NAME.txt (RealEstate10K)
    OMP_NUM_THREADS=1 python -m benchmarks.odometry            # rendered: the cost of a rollout by its length

Both sides get one thread and, unless a trial says otherwise, the true intrinsics. Errors are medians over the
clips, each beside its worst. Decoding, and writing COLMAP's pictures, are not timed.
"""

import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from benchmarks.gauntlet import read
from benchmarks.rollout_faults import after_h264, with_display, with_keys
from wmscore.rollout.calibration import calibrate
from wmscore.rollout.command import (
    MINWM_INTRINSICS,
    Command,
    Intrinsics,
    assumed_intrinsics,
    parse_pose_string,
)
from wmscore.rollout.drift import path_errors, rms
from wmscore.rollout.odometry import Odometry, recover, solve, steps_between
from wmscore.rollout.overlay import scene_tracks
from wmscore.rollout.pose_files import parse_pose_file

OVERLAYS = {"key icons": with_keys, "game display": with_display}
STEPS = {"forward": 1, "backward": -1, "every second": 2, "every third": 3}


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def errors(odometry: Odometry, c2w: np.ndarray) -> tuple[float, float, float]:
    """`ate_percent`, `drift_percent` and `rot_err_mean_deg`; infinite unless one map covers the clip."""
    if (odometry.stretch != 1).any():
        return np.inf, np.inf, np.inf
    found = path_errors(odometry, np.linalg.inv(c2w[0]) @ c2w)
    assert found.position is not None
    return found.position.ate_percent, rms(found.position.drift_percent), found.rotation_deg.mean()


def colmap(folder: Path, n_frames: int, camera_px: np.ndarray) -> Odometry:
    """SIFT, exhaustive matching and incremental mapping, with the intrinsics held fixed."""
    import pycolmap

    pycolmap.logging.minloglevel = 3
    database, images = folder / "database.db", folder / "images"
    pycolmap.extract_features(
        database,
        images,
        camera_mode=pycolmap.CameraMode.SINGLE,
        reader_options={"camera_model": "PINHOLE", "camera_params": ",".join(map(str, camera_px))},
        extraction_options={"num_threads": 1},
    )
    pycolmap.match_exhaustive(database, matching_options={"num_threads": 1})
    fixed = {"ba_refine_focal_length": False, "ba_refine_extra_params": False}
    models = pycolmap.incremental_mapping(
        database, images, folder, {"num_threads": 1, "random_seed": 0, **fixed}
    )
    c2w, placed = np.tile(np.eye(4), (n_frames, 1, 1)), np.zeros(n_frames, bool)
    for model in sorted(models.values(), key=lambda model: -model.num_reg_images())[:1]:
        for image in map(model.image, model.reg_image_ids()):
            frame = int(Path(image.name).stem)
            c2w[frame, :3], placed[frame] = image.cam_from_world().inverse().matrix(), True
    return Odometry(steps_between(c2w), np.where(placed[:-1] & placed[1:], 1, -1))


def run_colmap(frames: list[np.ndarray], intrinsics: Intrinsics) -> tuple[Odometry, float]:
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "images").mkdir()
        for index, frame in enumerate(frames):
            cv2.imwrite(f"{scratch}/images/{index:05}.png", frame[..., ::-1])
        height, width, _ = frames[0].shape
        return timed(
            colmap, Path(scratch), len(frames), np.array(intrinsics) * (width, height, width, height)
        )


def uncalibrated(frames: np.ndarray) -> Odometry:
    return calibrate(scene_tracks(frames)[0], assumed_intrinsics(*frames.shape[2:0:-1])[0]).odometry


def trials(frames: np.ndarray, command: Command) -> Iterator[tuple[str, Odometry, float, np.ndarray]]:
    """Each one's name, path, CPU seconds and true poses."""
    for name, step in STEPS.items():
        yield name, *timed(recover, frames[::step], command.intrinsics), command.c2w[::step]
    for name, overlay in OVERLAYS.items():
        yield name, *timed(recover, after_h264(overlay(frames)), command.intrinsics), command.c2w
    yield "no intrinsics", *timed(uncalibrated, frames), command.c2w
    yield "game display, no intrinsics", *timed(uncalibrated, after_h264(with_display(frames))), command.c2w
    yield "pycolmap, forward", *run_colmap(frames, command.intrinsics), command.c2w


def against_colmap(folder: Path) -> None:
    results = defaultdict(list)
    for video in sorted(folder.glob("*.mp4")):
        frames, command = read(video), parse_pose_file(video.with_suffix(".txt").read_bytes())
        if not results:
            uncalibrated(frames)  # loads the compiled kernels
        for name, odometry, seconds, c2w in trials(frames, command):
            results[name].append((*errors(odometry, c2w), seconds))
        print(
            video.stem,
            *(f"{b:.2f}% {c:.2f}°" for *_, (_, b, c, _) in results.values()),
            sep=" | ",
            flush=True,
        )
    print("\n| trial | ate_percent | worst | drift_percent | worst | rot_err_mean_deg | worst | core-s |")
    print("|---" * 8 + "|")
    for name, rows in results.items():
        *scores, seconds = np.transpose(rows)
        cells = " | ".join(f"{np.median(each):.2f} | {each.max():.2f}" for each in scores)
        print(f"| {name} | {cells} | {seconds.sum():.1f} |")


def by_length() -> None:
    from wmscore.demo.scene import Scene
    from wmscore.rollout.decay import frame_statistics, quality_decay
    from wmscore.rollout.flow import follow_flow, jitter
    from wmscore.rollout.look import look_drift
    from wmscore.rollout.parallax import mere_zoom

    # A closed walk, so that one lap of frames serves for any length.
    lap = parse_pose_string("w*19,l*3,j*3,d*6,s*19,a*6").at_frames(224, 4)
    scene = Scene.random(0)
    pictures = [scene.render(c2w, MINWM_INTRINSICS, (832, 480)) for c2w in lap]

    def seconds(n_frames: int) -> list[float]:
        frames = [pictures[index % len(lap)] for index in range(n_frames)]
        flow, of_flow = timed(follow_flow, frames)
        (tracks, _), of_tracks = timed(scene_tracks, frames)

        def quality() -> None:
            statistics = frame_statistics(frames)
            (
                quality_decay(statistics, flow.zoom),
                look_drift(statistics.cells, tracks, flow.zoom),
                mere_zoom(tracks),
            )

        of_drift = of_tracks + timed(solve, tracks, MINWM_INTRINSICS)[1]
        return [of_drift, of_flow + timed(jitter, flow)[1], timed(quality)[1]]

    seconds(30)  # loads the compiled kernels
    print("| frames of 832×480 | drift | jitter | quality | all, core-s | per frame, ms |")
    print("|---" * 6 + "|")
    for n_frames in (77, 500, 2000):
        parts = seconds(n_frames)
        cells = [f"{part:.2f}" for part in (*parts, sum(parts))]
        print(f"| {n_frames} | {' | '.join(cells)} | {1000 * sum(parts) / n_frames:.1f} |", flush=True)


if __name__ == "__main__":
    cv2.setNumThreads(1)
    against_colmap(Path(sys.argv[1])) if sys.argv[1:] else by_length()
