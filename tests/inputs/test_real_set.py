"""Distances between sets against real clips that are not the generations' pairs, and along the horizon."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import polynomial_kernel

import wmscore
from benchmarks.calibration import World, real_set_rates
from tests.support.clips import noisy, save, scenery
from tests.support.sweeps import column, psnr, score
from wmscore import FeatureSet, Metric, Record
from wmscore.metrics import frechet_distance
from wmscore.schema import SEGMENTS
from wmscore.scorers.registry import VIDEO_METRICS

SEGMENT = 2


def colours(frames):
    """The mean colour of each segment."""
    whole = frames[: len(frames) - len(frames) % SEGMENT]
    return whole.reshape(len(whole) // SEGMENT, -1, 3).mean(1) / 100


def _score(pair):
    EMBEDDED.append(pair.generation.source.uri)
    rows = colours(np.stack(list(pair.generation.frames())))
    firsts = SEGMENT * np.arange(len(rows))
    return Record(arrays={"rgb": rows, f"{SEGMENTS}rgb": np.c_[firsts, firsts + SEGMENT - 1]})


EMBEDDED = []
METRIC = Metric(
    name="tint", score=_score, feature_sets=(FeatureSet("rgb", "colours", "tint", "kernel_tint"),)
)


@pytest.fixture(autouse=True)
def tint(monkeypatch):
    monkeypatch.setitem(VIDEO_METRICS.built_in, "tint", METRIC)
    EMBEDDED.clear()


def clips(seeds, length=6, size=(8, 8)):
    return [scenery(seed, length, size) for seed in seeds]


def write(folder, found, name="{}.npy"):
    for i, clip in enumerate(found):
        save(folder / name.format(i), clip)
    return found


def against(root, **settings):
    return score(root, **{"benchmark": None, "real_set": root / "real", "metrics": "tint"} | settings)


def distance(generated, real):
    return frechet_distance(*(np.concatenate(list(map(colours, side))) for side in (generated, real)))


def test_values_intervals_and_verdicts_without_a_benchmark(tmp_path):
    real = write(tmp_path / "real", clips(range(30), length=12))
    good = write(tmp_path / "runs/good", clips(range(100, 112)), "seed{:04}.npy")
    write(tmp_path / "runs/dark", [clip // 2 for clip in good], "seed{:04}.npy")
    results = against(tmp_path, baselines=True)
    # The real clips are cut to the generations' length.
    x, y = (np.concatenate([colours(clip[:6]) for clip in side]) for side in (good, real))
    xx, yy = (polynomial_kernel(s)[np.not_equal.outer(*[np.arange(len(s)) // 3] * 2)].mean() for s in (x, y))
    expected = {"tint": frechet_distance(x, y), "kernel_tint": xx + yy - 2 * polynomial_kernel(x, y).mean()}
    assert results.scalars("good") == pytest.approx(expected)
    assert (results.best, results.run["warnings"], results.run["real_set"]["clips"]) == ("good", [], 30)
    assert {row["verdict"] for row in results.comparisons.to_pylist() if row["a"] == "good"} == {"better"}
    assert all(row["ci_low"] < row["value"] < row["ci_high"] for row in results.summary.to_pylist())


@pytest.mark.parametrize("count", [12, pytest.param(2048, marks=pytest.mark.slow)])
def test_the_real_clips_are_embedded_once_for_all_checkpoints_and_runs(tmp_path, count):
    write(tmp_path / "real", clips(range(count)))
    for step in (1, 2, 3):
        write(tmp_path / f"runs/step_{step}", clips(range(5000 * step, 5000 * step + 4)))
        against(tmp_path, out=tmp_path / f"out{step}", store=tmp_path / "store")
    assert len(EMBEDDED) == len(set(EMBEDDED)) == count + 12


@pytest.mark.slow
def test_on_ray_too(tmp_path, on_ray):
    real, generated = write(tmp_path / "real", clips(range(3))), write(tmp_path / "runs/a", clips((7, 8)))
    assert against(tmp_path).scalars()["tint"] == pytest.approx(distance(generated, real))


def test_another_real_set_gives_another_value_and_is_not_compared(tmp_path):
    real, generated = write(tmp_path / "real", clips(range(5))), write(tmp_path / "runs/a", clips((7, 8, 9)))
    before = against(tmp_path)
    (tmp_path / "real/4.npy").unlink()
    after = against(tmp_path)
    assert after.scalars()["tint"] == pytest.approx(distance(generated, real[:4]))
    assert before.run["real_set"] != after.run["real_set"]


def test_pairs_keep_their_references_while_sets_take_the_real_set(tmp_path):
    real, references = write(tmp_path / "real", clips(range(5))), write(tmp_path / "ref", clips((7, 8, 9)))
    generated = write(tmp_path / "runs/a", [noisy(clip, 20) for clip in references])
    paired = score(tmp_path, metrics="psnr,tint")
    results = against(tmp_path, benchmark=tmp_path / "ref", metrics="psnr,tint", baselines=True)
    assert paired.scalars()["tint"] == pytest.approx(distance(generated, references))
    assert results.scalars()["tint"] == pytest.approx(distance(generated, real))
    assert list(column(results).values())[:3] == pytest.approx(list(map(psnr, references, generated)))
    assert results.run["counts"]["computed"] == 0


def test_short_and_damaged_real_clips_are_left_out_and_named(tmp_path):
    real = write(tmp_path / "real", [*clips(range(5)), *clips([5], length=4)])[:5]
    (tmp_path / "real/broken.mp4").write_bytes(b"no video")
    generated = write(tmp_path / "runs/a", clips((7, 8, 9)))
    for _ in range(2):
        results = against(tmp_path)
        assert results.scalars()["tint"] == pytest.approx(distance(generated, real))
        assert "without 2 of its 7 clips, such as 5: " in results.run["warnings"][0]
    assert len(list(tmp_path.glob("out/records/*/reductions/tint/*"))) == 1


def test_a_real_set_of_another_shape_is_remarked_on(tmp_path):
    write(tmp_path / "real", clips(range(3), 4, (16, 16))), write(tmp_path / "runs/a", clips((7, 8)))
    warnings = " ".join(against(tmp_path).run["warnings"])
    assert "--size 8x8" in warnings and "--window 4" in warnings
    assert against(tmp_path, size="8x8", window=4).run["warnings"] == []


def test_checkpoints_without_a_name_in_common_are_still_compared(tmp_path):
    write(tmp_path / "real", clips(range(5)))
    for name in "ab":
        write(tmp_path / f"runs/{name}", clips(range(ord(name), ord(name) + 3)), name + "-{}.npy")
    summary = against(tmp_path).summary.to_pylist()
    assert all(row["complete"] and row["rank"] and row["n"] == 3 for row in summary)


def test_class_folders_are_not_checkpoints(tmp_path):
    real, generated = [], []
    for i, name in enumerate(("Archery", "Biking")):
        real += write(tmp_path / f"real/{name}", clips((i, i + 2)), name + "{}.npy")
        generated += write(tmp_path / f"runs/step_1/{name}", clips((i + 7, i + 9)))
    for place in ("runs", "runs/step_1"):
        results = against(tmp_path, generations=tmp_path / place)
        assert results.run["checkpoints"] == ["step_1"]
        assert results.scalars()["tint"] == pytest.approx(distance(generated, real))


def test_a_group_is_compared_with_its_own_real_clips(tmp_path):
    for i, name in enumerate("xy"):
        write(tmp_path / f"real/{name}", clips(range(i, i + 3)))
    for name in "xz":
        generated = write(tmp_path / f"runs/a/{name}", clips((7, 8, 9)))
    layout = "{dataset}/{id}"
    rows = against(tmp_path, layout=layout, reference_layout=layout).summary.to_pylist()
    by_group = {row["group"]: row for row in rows if row["metric"] == "kernel_tint"}
    write(tmp_path / "alone/a", generated)
    alone = against(tmp_path, generations=tmp_path / "alone", real_set=tmp_path / "real/x")
    assert by_group["x"]["value"] == pytest.approx(alone.scalars()["kernel_tint"])
    assert by_group["z"]["reason"] == "needs two episodes or more of its dataset in the real set"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"metrics": "jitter"}, "none of these metrics has one"),
        ({"real_set": "absent"}, "--real-set cannot be"),
    ],
)
def test_wrong_settings_are_refused(tmp_path, settings, cause):
    write(tmp_path / "real", clips(range(2))), write(tmp_path / "runs/a", clips((7, 8)))
    with pytest.raises(wmscore.Refused, match=cause):
        against(tmp_path, **settings)


def test_the_evaluator_embeds_its_real_set_once(tmp_path):
    real = write(tmp_path / "real", clips(range(5), length=8))
    evaluator = wmscore.Evaluator("tint", real_set=tmp_path / "real")
    for seeds in ((7, 8, 9), (10, 11, 12)):
        evaluator.update(np.stack(clips(seeds)))
        expected = distance(clips(seeds), [clip[:6] for clip in real])
        assert evaluator.compute().scalars()["tint"] == pytest.approx(expected)
        evaluator.reset()
    assert len(EMBEDDED) == 5 + 6


@pytest.mark.parametrize("paired", [True, False])
def test_decay_shows_along_the_horizon(tmp_path, paired):
    real = write(tmp_path / "real", [*clips(range(6)), *clips([6], length=6 - 2 * paired)])
    fade = np.repeat([1, 0.8, 0.4], SEGMENT)[:, None, None, None]
    generated = write(tmp_path / "runs/a", [(noisy(c, 3) * fade[: len(c)]).astype(np.uint8) for c in real])
    results = against(tmp_path, **{"benchmark": tmp_path / "real", "real_set": None} if paired else {})
    rows = [row for row in results.run["horizon"] if row["metric"] == "tint"]
    # A clip that ends early is in none of the points.
    count, parts = 7 - paired, [slice(first, first + SEGMENT) for first in (0, 2, 4)]
    expected = [
        distance([c[part] for c in generated[:count]], [c[part] for c in real[:count]] if paired else real)
        for part in parts
    ]
    assert [row["value"] for row in rows] == pytest.approx(expected) and expected == sorted(expected)
    assert [(row["first_frame"], row["last_frame"], row["n"]) for row in rows] == [
        (f, f + 1, count) for f in (0, 2, 4)
    ]
    assert rows[2]["ci_low"] > rows[0]["ci_high"]


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [(60, 60), (90, 15), (30, 200)])
def test_ties_are_seldom_called_different(sizes):
    rates = real_set_rates(*(World(size, 1, 16, seed=seed) for seed, size in enumerate(sizes)), trials=300)
    for name in ("frechet", "kernel"):
        assert max(rates[f"{name}: {tie} called different"] for tie in ("ties", "opposite shifts")) <= 0.07
        assert rates[f"{name}: twice the shift called different"] > 0.1
