from dataclasses import replace

import numpy as np
import pytest

from tests.results.sweeps import figure, make_sweep
from wmscore.declarations import Declaration, FeatureSet
from wmscore.metrics import frechet_distance, kernel_distance, rankme
from wmscore.results.groups import OVERALL
from wmscore.results.reduce import Reducer, Reduction
from wmscore.schema import REFERENCE, Damaged, Identity, Null, Record

FID = Declaration(name="fid", feature_sets=(FeatureSet("rows", "frames", "fid", "kid", "rank"),))
SAMPLES = [Identity(id=f"clip{i}", episode=f"ep{i // 2}") for i in range(8)]


def records(seed, lengths=(3, 4, 5, 6, 7, 8, 2, 1)):
    rng = np.random.default_rng(seed)
    return {
        sample.id: Record(
            arrays={"rows": rng.normal(seed, size=(n, 6)).astype(np.float32), "latents": np.ones(9)}
        )
        for sample, n in zip(SAMPLES, lengths, strict=True)
    }


def rows(by_id):
    return np.concatenate([record.arrays["rows"] for record in by_id.values()]).astype(float)


def test_set_scores_pool_the_rows_of_all_clips():
    real, generated = records(0), records(1)
    sets = Reducer(FID, SAMPLES, real)(generated).sets
    episodes = [s.episode for s in SAMPLES for _ in real[s.id].arrays["rows"]]
    assert sets["fid"][OVERALL].value == pytest.approx(frechet_distance(rows(generated), rows(real)))
    assert sets["kid"][OVERALL].value == pytest.approx(kernel_distance(rows(generated), rows(real), episodes))
    assert sets["rank"][OVERALL].value == pytest.approx(rankme(rows(generated)))


def test_the_order_of_samples_and_earlier_checkpoints_change_nothing():
    used = Reducer(FID, SAMPLES[::-1], records(0))
    used(records(2))
    assert used(records(1)).to_bytes() == Reducer(FID, SAMPLES, records(0))(records(1)).to_bytes()


def test_groups_that_share_their_moments_keep_their_values_on_any_number_of_threads():
    samples = [replace(s, robot="ab"[i % 2], embodiment="cd"[i > 5]) for i, s in enumerate(SAMPLES)]
    real, generated = records(0), records(1)
    alone, together = (Reducer(FID, samples, real, threads=threads)(generated) for threads in (1, 3))
    assert alone.to_bytes() == together.to_bytes() and len(alone.sets["fid"]) == 5
    for (level, name), found in alone.sets["fid"].items():
        ids = [s.id for s in samples if getattr(s, level, "all") == name]
        sides = (rows({id: side[id] for id in ids}) for side in (generated, real))
        assert found.value == pytest.approx(frechet_distance(*sides))


def test_a_large_kernel_distance_loses_nothing_to_float32():
    samples, rng = [Identity(id=str(i), episode=str(i)) for i in range(130)], np.random.default_rng(0)
    real = {s.id: Record(arrays={"rows": rng.random((8, 64), "f4")}) for s in samples}
    near = {
        id: Record(arrays={"rows": r.arrays["rows"] + 0.02 * rng.random((8, 64), "f4")})
        for id, r in real.items()
    }
    expected = kernel_distance(rows(near), rows(real), np.repeat(range(130), 8))
    assert Reducer(FID, samples, real)(near).sets["kid"][OVERALL].value == pytest.approx(expected, rel=1e-5)


def test_a_stored_reduction_holds_no_features_and_shows_damage():
    lengths = [500] * 8
    content = Reducer(FID, SAMPLES, records(0, lengths))(records(1, lengths)).to_bytes()
    assert len(content) < 4000
    assert Reduction.from_bytes(content).to_bytes() == content
    with pytest.raises(Damaged):
        Reduction.from_bytes(content[:-30])


@pytest.mark.parametrize(
    ("broken", "reason"),
    [
        (Record({"rows": Null("too short", own_fault=True)}), "too short"),
        (Record(arrays={"rows": np.full((3, 6), np.inf)}), "not finite"),
        (Record(arrays={"rows": np.ones((2, 6))}), "do not pair"),
    ],
)
def test_a_clip_without_usable_features_leaves_both_sides(broken, reason):
    real, generated = records(0), records(1)
    reduction = Reducer(FID, SAMPLES, real)(generated | {"clip0": broken})
    del real["clip0"], generated["clip0"]
    assert reduction.sets["fid"][OVERALL].value == pytest.approx(
        frechet_distance(rows(generated), rows(real))
    )
    assert reason in reduction.nulls["fid"]["clip0"].reason and reduction.nulls["fid"]["clip0"].own_fault


def test_each_group_has_the_distance_of_its_own_clips():
    sweep = make_sweep({"a": 1}, metrics=["fvd"])
    results = sweep.results()
    ids = [sample.id for sample in sweep.samples if sample.robot == "kuka"]
    sides = ([sweep.records[name, "fvd", id].arrays["logits"][0] for id in ids] for name in ("a", REFERENCE))
    kuka = figure(results, "a", "fvd", "robot", "kuka")
    assert (kuka["value"], kuka["n"]) == (pytest.approx(frechet_distance(*sides)), len(ids))
    assert kuka["unstable"] and not figure(results, "a", "fvd", "robot", "franka")["unstable"]
    assert {row["metric"] for row in results.summary.to_pylist() if row["level"] == "dataset"} == {"kvd"}


def test_one_clip_has_no_distance_and_says_why():
    found = figure(make_sweep({"a": 1}, episodes=1, cameras=1).results(), "a", "fvd")
    assert (found["value"], found["n"], found["reason"]) == (None, 1, "needs two clips or more")
