"""One diagnosis names why a generation fits badly, and says nothing of one that is merely poor."""

import cv2
import numpy as np
import pytest

from tests.support.clips import noisy, pair_of, read, save, scenery
from tests.support.sweeps import encode, score
from wmscore.errors import BadInput, Refused
from wmscore.protocol import Protocol
from wmscore.scorers.checks import CHECKS

LONG = scenery(length=60, size=(48, 64))
ALARMS = {"lag", "speed", "orientation", "channels", "levels", "first_frame", "colours"}
TIMES = np.arange(17)

MISTAKES = {
    "upside down": lambda x: x[:17, ::-1],
    "mirrored": lambda x: x[:17, :, ::-1],
    "180°": lambda x: x[:17, ::-1, ::-1],
    "turned clockwise": lambda x: np.rot90(x[:17], -1, (1, 2)),
    "red and blue": lambda x: x[:17, ..., ::-1],
    "negative": lambda x: x[:17] * np.uint8(255),
    "nothing is below zero": lambda x: x[:17] // 2 + 128,
    "clipped at 0": lambda x: (2 * x[:17].astype(int) - 255).clip(0).astype(np.uint8),
    "washed out": lambda x: (x[:17] * (219 / 255) + 16).astype(np.uint8),
    "lags its reference by a frame": lambda x: x[np.maximum(TIMES - 1, 0)],
    "lags its reference by 3 frames": lambda x: x[np.maximum(TIMES - 3, 0)],
    "leads its reference by 2 frames": lambda x: x[TIMES + 2],
    "twice as fast": lambda x: x[2 * TIMES],
    "half as fast": lambda x: x[TIMES // 2],
    "backwards": lambda x: x[TIMES[::-1]],
}


def alarms(folder, real, generated, context=1):
    notes = CHECKS.score(pair_of(folder, real, generated, protocol=Protocol(context=context))).notes
    return {name: text for name, text in notes.items() if name in ALARMS}


@pytest.mark.parametrize("context", [0, 1, 5])
@pytest.mark.parametrize("words", MISTAKES)
def test_each_mistake_is_named_alone(tmp_path, words, context):
    (text,) = alarms(tmp_path, LONG[:17], noisy(MISTAKES[words](LONG), 4), context).values()
    assert words in text


def test_several_mistakes_at_once_and_after_a_pasted_context(tmp_path):
    generated = noisy(LONG[np.maximum(TIMES - 1, 0), ::-1, :, ::-1], 4)
    assert alarms(tmp_path, LONG[:17], generated).keys() == {"orientation", "channels", "lag"}
    pasted = np.concatenate([LONG[:4], noisy(LONG[4:17, ..., ::-1], 4)])
    assert alarms(tmp_path, LONG[:17], pasted, context=4).keys() == {"channels"}


def degraded(folder, frames):
    yield from (
        np.stack([cv2.GaussianBlur(frame, (0, 0), sigma * len(frame) / 192) for frame in frames])
        for sigma in (1, 3, 8)
    )
    yield from (noisy(frames, level) for level in (5, 25, 70))
    yield from (
        encode(folder / f"{crf}.mp4", frames, "libx264", {"crf": crf, "preset": "veryfast"})
        for crf in ("30", "45", "51")
    )
    yield noisy(frames[:1].repeat(len(frames), 0), 2)


def test_a_poor_generation_raises_no_alarm(tmp_path):
    assert [alarms(tmp_path, LONG[:17], each) for each in degraded(tmp_path, LONG[:17])] == [{}] * 10


def test_real_predictions_raise_no_alarm(real_data, tmp_path):
    for path in (*real_data.glob("rlvr/base/*"), *real_data.glob("rlvr/rlvr/*")):
        for context in (0, 1, 2):
            assert alarms(tmp_path, real_data / "rlvr/gt" / path.name, path, context) == {}


@pytest.mark.slow
def test_degraded_droid_clips_raise_no_alarm(real_data, tmp_path):
    found = {}
    for path in sorted(real_data.glob("droid/*/*.mp4")):
        real = read(path)[:33]
        for number, generated in enumerate(degraded(tmp_path, real)):
            for context in (0, 1):
                found[path.parent.name, path.name, number, context] = alarms(
                    tmp_path, real, generated, context
                )
    assert len(found) == 660 and {case: notes for case, notes in found.items() if notes} == {}


def grid(rows):
    return np.concatenate([np.concatenate(row, axis=2) for row in rows], axis=1)


A, B, C = (scenery(seed, 4) for seed in range(3))


@pytest.mark.parametrize(
    ("rows", "tiles"),
    [
        ([[A, B, C], [A, B, C]], "real:0,real:1,real:2/gen:0,gen:1,gen:2"),
        ([[A, A, A], [A, A, A]], "real:0,real:1,real:2/gen:0,gen:1,gen:2"),
        ([[A, B], [A, B]], "real:0,real:1/gen:0,gen:1"),
        ([[B, B], [A, A]], "real:0,gen:0/real:1,gen:1"),
        ([[A], [A], [0 * A]], "real/gen/-"),
        ([[B, A, C]], "gen:0,gen:1,gen:2"),
    ],
)
def test_a_grid_fails_with_the_flag_that_reads_it(tmp_path, rows, tiles):
    for real in (A, A.repeat(3, 1).repeat(3, 2)):
        with pytest.raises(BadInput, match=f"{len(rows[0])} × {len(rows)} tiles.*--tiles '{tiles}'"):
            pair_of(tmp_path, real, grid(rows)).generation.validate()


@pytest.mark.parametrize("factors", [(2, 2), (2, 3)])
def test_an_enlargement_is_no_grid(tmp_path, factors):
    pair_of(tmp_path, A, noisy(A, 9).repeat(factors[0], 1).repeat(factors[1], 2)).generation.validate()


def test_a_sweep_of_grids_is_refused_and_the_flag_then_scores_it(tmp_path):
    save(tmp_path / "ref/clip.npy", A)
    save(tmp_path / "runs/model/clip.npy", grid([[A, B, C], [noisy(x, 5) for x in (A, B, C)]]))
    with pytest.raises(Refused, match="3 × 2 tiles") as refusal:
        score(tmp_path)
    results = score(tmp_path, tiles=str(refusal.value).split("'")[1])
    assert results.scalars()["psnr"] == pytest.approx(38.1, abs=0.1)
