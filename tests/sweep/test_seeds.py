"""Several generations of a sample are draws from one checkpoint."""

from itertools import combinations, product

import cv2
import numpy as np
import pytest

from tests.support.clips import as_flags, noisy, save, scenery
from tests.support.commands import exit_code
from tests.support.sweeps import column, psnr, score
from tests.support.tables import assert_same_table
from wmscore import metrics
from wmscore.declarations import Column, Declaration, FeatureSet
from wmscore.errors import Refused
from wmscore.results import statistics
from wmscore.results.groups import OVERALL
from wmscore.results.reduce import Reducer, Reduction
from wmscore.schema import Identity, Null, Record
from wmscore.sweep import watch
from wmscore.sweep.api import sweep
from wmscore.sweep.settings import read_settings

REAL = [scenery(i, 4, (32, 32)) for i in range(3)]


def generation(step, clip, seed):
    return noisy(REAL[clip], 12 // step + 3 * ((clip + seed) % 3), seed)


def write(root, name="step_{step}/seed_{seed}/c{clip}"):
    for clip, real in enumerate(REAL):
        save(root / f"ref/c{clip}.npy", real)
        for step in (1, 2):
            for seed in range(3):
                save(root / f"runs/{name.format(**locals())}.npy", generation(step, clip, seed))
    return {
        (f"step_{s}", f"c{c}"): [psnr(REAL[c], generation(s, c, k)) for k in range(3)]
        for s in (1, 2)
        for c in range(3)
    }


def test_mean_best_spread_and_diversity_equal_a_hand_computation(tmp_path):
    values = write(tmp_path)
    mean, best = score(tmp_path), score(tmp_path, seeds="best")
    assert column(mean) == pytest.approx({pair: np.mean(own) for pair, own in values.items()})
    assert column(best) == pytest.approx({pair: max(own) for pair, own in values.items()})
    assert (best.run["counts"]["reused"], set(column(mean, "seeds").values())) == (6, {3})
    (row,) = (r for r in mean.summary.to_pylist() if (r["checkpoint"], r["metric"]) == ("step_2", "psnr"))
    by_seed = np.mean([values["step_2", f"c{clip}"] for clip in range(3)], axis=0)
    assert (row["n"], row["episodes"], row["seed_spread"]) == (3, 3, pytest.approx(by_seed.std(ddof=1)))
    clips = [[cv2.resize(frame, (32, 32)) * 1.0 for frame in generation(1, 0, seed)[1:]] for seed in range(3)]
    distances = [np.sqrt(np.square(np.subtract(a, b)).mean()) for a, b in combinations(clips, 2)]
    for results in (mean, best):
        assert column(results, "diversity")["step_1", "c0"] == pytest.approx(np.mean(distances))


def test_best_refuses_unequal_counts_and_the_mean_names_them(tmp_path):
    values = write(tmp_path)
    (tmp_path / "runs/step_2/seed_0/c1.npy").unlink()
    with pytest.raises(Refused, match="step_2 has 2 of c1"):
        score(tmp_path, seeds="best")
    results = score(tmp_path)
    assert column(results)["step_2", "c1"] == pytest.approx(np.mean(values["step_2", "c1"][1:]))
    assert any("step_2 has 2 of c1" in warning for warning in results.run["warnings"])


def test_a_spoiled_seed_fails_its_pair(tmp_path):
    write(tmp_path, "step_{step}/c{clip}_seed{seed}")
    (tmp_path / "runs/step_2/c1_seed2.npy").write_bytes(b"")
    assert column(score(tmp_path), "reason")["step_2", "c1"] == "seed 2: c1_seed2.npy is empty"


COLUMNS = (
    Column("error", "lower", ""),
    Column("size", None, ""),
    Column("collapse", "higher", "", summary="share"),
)
METRIC = Declaration(name="m", columns=COLUMNS, feature_sets=(FeatureSet("x", "", "frechet", "kernel"),))


def reduced(real, generated, best=False, episodes=None):
    """From each clip's features, and its seeds' records."""
    samples = [Identity(id=f"{i:03}", episode=str(e)) for i, e in enumerate(episodes or range(len(real)))]
    references = {s.id: Record(arrays={"x": rows}) for s, rows in zip(samples, real, strict=True)}
    reduction = Reducer(METRIC, samples, references, best)(
        {s.id: own for s, own in zip(samples, generated, strict=True)}
    )
    return Reduction.from_bytes(reduction.to_bytes())


def test_each_score_has_its_own_best_and_events_are_shares():
    seeds = [
        Record({"error": 3, "size": 1, "collapse": 20}, {"error": np.array([np.nan, 3])}),
        Record({"error": 1, "size": 5, "collapse": Null("none")}, {"error": np.array([np.nan, 1])}),
    ]
    mean, best = (reduced([np.ones((1, 2))], [seeds], best) for best in (False, True))
    assert [[r.scores[name]["000"] for name in ("error", "size")] for r in (mean, best)] == [[2, 3], [1, 3]]
    assert [r.frames["error"]["000"][1] for r in (mean, best)] == [2, 1]
    assert [r.shares["collapse"]["000"] for r in (mean, best)] == [0.5, 0]


def test_a_seed_that_fails_by_its_own_fault_does_not_drop_out_of_the_mean():
    seeds = [Record({"error": 3}), Record({"error": Null("lost", own_fault=True)})]
    assert reduced([np.ones((1, 2))], [seeds]).nulls["error"]["000"].own_fault


@pytest.mark.parametrize("counts", [[3] * 6, [1, 2, 3, 3, 2, 4]])
def test_distances_pool_the_seeds_and_count_each_reference_once(counts):
    rng = np.random.default_rng(0)
    real, generated = rng.normal(size=(6, 2, 4)), [rng.normal(1, size=(count, 2, 4)) for count in counts]
    sets = reduced(real, [[Record(arrays={"x": rows}) for rows in own] for own in generated]).sets
    pooled = np.concatenate(generated).reshape(-1, 4)
    assert sets["frechet"][OVERALL].value == pytest.approx(
        metrics.frechet_distance(pooled, real.reshape(-1, 4))
    )

    def kernel(a, b):
        return np.mean((a.reshape(-1, 4) @ b.reshape(-1, 4).T / 4 + 1) ** 3)

    terms = [
        kernel(generated[i], generated[j])
        + kernel(real[i], real[j])
        - kernel(generated[i], real[j])
        - kernel(real[i], generated[j])
        for i, j in combinations(range(6), 2)
    ]
    assert sets["kernel"][OVERALL].value == pytest.approx(np.mean(terms))


def test_intervals_cover_with_seeds():
    rng, episodes, rows = np.random.default_rng(0), np.repeat(range(10), 2), []
    samples = [Identity(id=f"{i:02}", episode=str(e)) for i, e in enumerate(episodes)]
    reducer = Reducer(Declaration(name="m", columns=COLUMNS[:1]), samples, {})
    for _ in range(600):
        values = rng.normal(size=(10, 1))[episodes] + 0.5 * rng.normal(size=(20, 3))
        seeds = {s.id: [Record({"error": v}) for v in own] for s, own in zip(samples, values, strict=True)}
        rows.append(list(reducer(seeds).scores["error"].values()))
    estimate = statistics.means(np.array(rows), episodes)
    assert 0.92 <= np.mean(np.abs(estimate.value) <= statistics.margins(estimate, 0.95)) <= 0.98


def write_tiles(root, steps=(1, 2), seeds=(0, 1)):
    for step, clip, seed in product(steps, range(3), seeds):
        real = scenery(clip, 10, (32, 32))
        save(
            root / f"runs/step_{step}/seed_{seed}/c{clip}.mp4",
            np.concatenate([real, noisy(real, 40 // step, seed)], 2),
        )
    return {"benchmark": None, "tiles": "real,gen"}


@pytest.mark.slow
def test_networks_score_tiles_and_seeds_alike_on_ray_and_inline(tmp_path, weights, request):
    settings = write_tiles(tmp_path) | {"metrics": "psnr,lpips,fvd", "baselines": True}
    inline = score(tmp_path, **settings)
    request.getfixturevalue("on_ray")
    on_ray = score(tmp_path, **settings, out=tmp_path / "again", workers=1)
    assert_same_table(on_ray.summary, inline.summary, rel=1e-4)
    assert inline.scalars("step_2")["fvd"] < inline.scalars("step_1")["fvd"]


def test_a_watch_waits_for_a_checkpoints_other_seeds(tmp_path, monkeypatch):
    steps = [
        lambda: write_tiles(tmp_path, [1], [0]),
        lambda: None,
        lambda: (write_tiles(tmp_path, [1], [1]), write_tiles(tmp_path, [2], [0])),
        lambda: None,
        lambda: (write_tiles(tmp_path, [2], [1]), (tmp_path / "runs/DONE").touch()),
        lambda: None,
    ]
    monkeypatch.setattr(watch, "sleep", lambda seconds: steps.pop(0)())
    given = {
        "generations": tmp_path / "runs",
        "out": tmp_path / "out",
        "tiles": "real,gen",
        "metrics": "psnr",
    }
    rounds = []
    rounds.append(sweep(read_settings(None, given | {"watch": True, "baselines": False}), rounds.append))
    assert [(r.run["checkpoints"], set(column(r, "seeds").values())) for r in rounds] == [
        (["step_1"], {2}),
        (["step_1", "step_2"], {2}),
    ]
    assert exit_code("check", *as_flags(given)) == 0
