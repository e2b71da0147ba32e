"""How a broken rollout could win, or a sound one be misread, on real clips. `-s` prints the figures."""

import json

import cv2
import numpy as np
import pytest

from benchmarks import rollout_faults as faults
from tests.rollouts.support import Scored, npy, pose_file
from tests.support.clips import loaded, read, save
from wmscore import storage
from wmscore.protocol import Protocol
from wmscore.rollout.pose_files import parse_pose_file
from wmscore.schema import Null

FAILURES = ("collapse_frame", "decay_frame", "still_frame", "zoom_frame")
ERRORS = ("drift_percent", "rot_err_mean_deg")


@pytest.fixture
def scored(tmp_path):
    paths = (tmp_path / f"{n}.npy" for n in range(99))
    return lambda frames, *pose, **more: Scored(save(next(paths), frames), *pose, **more)


@pytest.fixture(scope="module")
def park(real_data):
    """A generation that follows w*31, at half its size."""
    return np.array([cv2.pyrDown(frame) for frame in read(real_data / "rollouts/hy-worldplay.mp4")])


@pytest.fixture(scope="module")
def room(real_data):
    """A filmed room's video, and its pose file."""
    return real_data / "realestate/3f79dc32-16.mp4", storage.find(f"{real_data}/realestate/3f79dc32-16.txt")


@pytest.fixture(scope="module")
def clean(room):
    return Scored(*room)


def about_as_good(scores, clean):
    return all(scores[name] <= 1.5 * clean[name] + 0.3 for name in ERRORS)


def blobs(frames):
    coarse = np.random.default_rng(0).integers(256, size=(len(frames), 12, 20, 3), dtype=np.uint8)
    return [cv2.resize(each, frames.shape[2:0:-1], interpolation=cv2.INTER_CUBIC) for each in coarse]


TAILS = {
    "noise": lambda frames: faults.noise_tail(frames, 34),
    "black": lambda frames: faults.with_tail(frames, 34, 0),
    "blobs": lambda frames: faults.with_tail(frames, 34, blobs(frames[34:])),
}


@pytest.mark.parametrize(
    "tail", ["noise", *(pytest.param(n, marks=pytest.mark.slow) for n in ("black", "blobs"))]
)
def test_a_dead_tail_collapses_and_is_not_obeyed(park, scored, tail):
    broken = scored(TAILS[tail](park), "w*31")
    assert broken["collapse_frame"] == 34
    assert broken["drift_percent"] > 25
    assert broken["decay"] > 1
    if tail == "black":
        assert (
            scored(TAILS[tail](park), "w*16,d*15")["drift_percent"]
            > scored(park, "w*16,d*15")["drift_percent"]
            > 20
        )


def test_noise_in_the_last_frames_in_a_part_or_throughout_is_a_collapse(park, scored):
    assert [scored(faults.noise_tail(park[:9], start))["collapse_frame"] for start in (7, 0)] == [7, 1]
    frames = park[:9].copy()
    frames[3:, :, 200:] = faults.noise_tail(frames, 0)[3:, :, 200:]
    assert scored(frames)["collapse_frame"] == 3


def test_one_repeated_frame_is_as_bad_under_every_command(park, scored):
    for pose in ("w*20", "w*10,s*10", "a*2,d*4,a*4,d*4,a*4,d*2"):
        assert scored(faults.frozen(park[:21]), pose)["drift_percent"] == pytest.approx(58.45, abs=0.01)


def test_a_still_with_noise_stands_still_unless_that_was_asked(park, scored):
    frames = faults.after_h264(faults.grainy(faults.frozen(park[:13]), 10))
    assert scored(frames, "idle*4,w*8")["still_frame"] == 5
    assert scored(frames)["still_frame"] == 1
    assert scored(frames, "idle*12")["still_frame"] == Null("no standstill")
    shaken = [faults.warped(park[0], np.array([[1.0, 0, n % 3], [0, 1, 0], [0, 0, 1]])) for n in range(13)]
    assert scored(np.array(shaken))["still_frame"] == 1


def test_a_zoom_or_a_slide_of_a_still_is_flat(park, scored):
    zoom = scored(faults.grainy(faults.zoomed(park[::4]), 4), "w*15")
    assert zoom["drift_percent"] < 5
    assert (zoom["flat_frame"], zoom["zoom_frame"]) == (1, 1)
    assert scored(faults.slid(park[::4]), "d*15")["flat_frame"] == 1
    real = scored(park[::4], "w*15")
    assert all(isinstance(real[name], Null) for name in ("flat_frame", *FAILURES))


def test_what_the_reference_does_too_is_no_failure(park, scored, tmp_path):
    wall = faults.zoomed(park[::8])
    scores = scored(wall, "w*7", reference=save(tmp_path / "wall.npy", wall))
    assert scores["flat_frame"] == Null("no flat travel, beyond what its reference shows")


def test_burning_is_decay_and_brightness_drift_is_last_against_first(room, clean, scored, real_data):
    assert scored(faults.burning(read(room[0])))["decay"] > clean["decay"] + 0.3
    frames = read(real_data / "rollouts/hy-worldplay.mp4")[::8, ::4, ::4]
    first, last = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY).mean() for frame in frames[[0, -1]])
    assert scored(frames)["brightness_drift"] == pytest.approx(last - first)


@pytest.mark.slow
def test_no_false_alarm_and_worldcam_decays_most(real_data):
    patterns = ("droid/*/*.mp4", "realestate/*.mp4", "rollouts/h*.mp4")
    decays = []
    for video in (path for pattern in patterns for path in sorted(real_data.glob(pattern))):
        scores = Scored(video)
        assert all(isinstance(scores[name], Null) for name in FAILURES), video
        decays.append(scores["decay"])
    burnt = Scored(real_data / "rollouts/worldcam-industrial.mp4")["decay"]
    print(f"\ndecay: {np.median(decays):.2f}, up to {np.sort(decays)[-4:].round(2)}; worldcam {burnt:.2f}")
    assert len(decays) == 45
    assert burnt > max(decays)


@pytest.mark.parametrize("overlay", [faults.with_keys, faults.with_display])
def test_an_overlay_is_left_out_unasked(room, clean, scored, overlay):
    scores = scored(overlay(read(room[0])), room[1])
    assert about_as_good(scores, clean)
    assert "fixed on the screen" in scores.record("drift").notes["overlay"]
    assert "overlay" not in clean.record("drift").notes


def test_a_mask_hides_what_moves_on_its_own(room, clean, scored, park, tmp_path):
    frames, mask = read(room[0]), np.zeros((128, 192), np.uint8)
    frames[:, :185, :220], mask[:93, :110] = park[::4, :, :220], 255
    cv2.imwrite(str(tmp_path / "mask.png"), mask)
    assert scored(frames, room[1])["drift_percent"] > 10
    assert scored(frames, room[1], overlay_mask=tmp_path / "mask.png")["drift_percent"] < 2


@pytest.mark.slow
def test_accuracy_holds_under_overlays_and_without_intrinsics(real_data, scored):
    rooms = []
    for video in sorted(real_data.glob("realestate/*.mp4")):
        pose, frames = storage.find(str(video.with_suffix(".txt"))), read(video)
        overlaid = (
            scored(faults.after_h264(f(frames)), pose) for f in (faults.with_keys, faults.with_display)
        )
        trials = (
            Scored(video, pose),
            *overlaid,
            Scored(video, pose_file(npy(parse_pose_file(pose.read()).c2w))),
        )
        rooms.append([[scores[name] for name in ERRORS] for scores in trials])
    clean, *others = medians = np.median(rooms, axis=0)
    print(f"\nclean, key icons, display, no intrinsics: {medians.round(2).tolist()}")
    assert len(rooms) == 10
    assert (others <= 1.5 * clean + 0.3).all()


def test_a_crop_takes_the_intrinsics_along_unless_it_cuts_out_a_panel(room, clean, scored, real_data):
    assert about_as_good(Scored(*room, Protocol(crop=(0, 0.4, 1, 0.6))), clean)
    kitchen = (
        real_data / "realestate/0bf152ef-16.mp4",
        storage.find(f"{real_data}/realestate/0bf152ef-16.txt"),
    )
    assert about_as_good(Scored(*kitchen, Protocol(crop=(0, 0, 1, 0.6))), Scored(*kitchen))
    panels = np.concatenate([0 * read(room[0]), read(room[0])], axis=2)
    assert (
        scored(panels, room[1], protocol=Protocol(crop=(0.5, 0, 0.5, 1)))["drift_percent"]
        == clean["drift_percent"]
    )


def test_k_in_pixels_of_another_frame(room, clean):
    command = parse_pose_file(room[1].read())
    k = [[832 * command.intrinsics.fx, 0, 416], [0, 480 * command.intrinsics.fy, 240], [0, 0, 1]]
    document = {n: {"extrinsic": pose.tolist(), "K": k} for n, pose in enumerate(command.c2w)}
    assert about_as_good(Scored(room[0], pose_file(json.dumps(document).encode())), clean)


def test_the_focal_length_of_a_narrower_view_is_estimated(room, scored):
    command = parse_pose_file(room[1].read())
    scores = scored(read(room[0])[:, :, 64:-64], pose_file(npy(command.c2w)))
    assert scores["focal_length"] == pytest.approx(1.5 * command.intrinsics.fx, rel=0.05)
    assert scores["drift_percent"] < 2
    assert scores.record("drift").notes["intrinsics"].startswith("estimated")


def test_another_convention_is_named_and_can_be_given(room, clean):
    command = parse_pose_file(room[1].read())
    opengl, intrinsics = command.c2w * (1, -1, -1, 1), ",".join(map(str, command.intrinsics))
    for words, matrices in (("w2c,opencv", np.linalg.inv(command.c2w)), ("c2w,opengl", opengl)):
        misread, right = (
            Scored(room[0], pose_file(npy(matrices)), intrinsics=intrinsics, pose_convention=w)
            for w in (None, words)
        )
        misread.pair.generation = right.pair.generation = clean.pair.generation
        assert (
            f"--pose-convention {words} fits far better" in misread.record("drift").notes["pose_convention"]
        )
        assert right["drift_percent"] == pytest.approx(clean["drift_percent"])
        assert "pose_convention" not in right.record("drift").notes


def test_a_turned_return_beats_a_replaced_bridge(real_data, scored, weights):
    first, away = read(real_data / "rollouts/hy-worldplay.mp4")[[0, -1]]
    replaced, networks = first.copy(), loaded(weights, "memory")
    replaced[100:200, 200:400] = read(real_data / "rollouts/hunyuan-game-craft.mp4", window=1)[
        0, 100:200, 200:400
    ]
    turned, changed = (
        scored(np.array([first, away, last]), force_loop=True, networks=networks)
        for last in (faults.turned(first, 1), replaced)
    )
    assert turned["loop_lpips"] < changed["loop_lpips"] / 4
    assert turned["loop_ssim"] > 0.98 > changed["loop_ssim"]
    assert turned["loop_change"] < changed["loop_change"] / 10


def test_the_context_is_not_the_models_work(park, scored):
    frames = park[:41].copy()
    frames[3:12] = 0
    whole, generated = scored(frames, "w*40", protocol=Protocol(context=26)), scored(frames[25:], "w*15")
    for name in (
        "decay",
        "quality_slope",
        "brightness_drift",
        "collapse_frame",
        "motion_px",
        "tracked_share",
    ):
        assert whole[name] == pytest.approx(generated[name], abs=0.01)
    assert np.isnan(whole.record("quality").frames["sharpness"][:25]).all()
    # The given frames obey, and the command may be for the others alone.
    frames[25:] = frames[25]
    stalled = scored(frames, "w*15", protocol=Protocol(context=26))
    assert (stalled["drift_percent"], stalled["still_frame"]) == (pytest.approx(58.7, abs=0.1), 26)


@pytest.mark.slow
def test_a_clip_that_circles_has_a_memory_score_without_a_command(real_data):
    record = Scored(real_data / "rollouts/matrix-game-3-cityscape.mp4", None, Protocol(window=200)).record(
        "memory"
    )
    pairs = [
        map(int, pair.split(" and ")) for pair in record.notes["revisits"].removeprefix("frames ").split(",")
    ]
    # The same wall is ahead again after some 160 frames.
    assert [again - first for first, again in pairs] == pytest.approx([160] * 8, abs=8)
    assert record.scores["loop_ssim"] > record.scores["away_ssim"]
