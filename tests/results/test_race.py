"""Who goes on in a race, on scores whose every value is known."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.race_simulation import CURVES, matrices_of, simulated
from wmscore.results.options import RaceOptions, VerdictOptions
from wmscore.results.race import Scores, raced
from wmscore.results.race_looks import looks_at
from wmscore.schema import Identity

SAMPLES = [Identity(id=f"{i:03}", episode=str(i)) for i in range(100)]
IDS = [sample.id for sample in SAMPLES]
LOOKS = looks_at(SAMPLES, 0)
UNSEEN = ~np.isin(IDS, list(LOOKS[1].samples))


def field_of(**rows):
    """From each score's rows by checkpoint. NaN is a missing clip."""
    names, rng = list(rows["lpips"]), np.random.default_rng(0)
    terms = {
        score: np.array([np.broadcast_to(by_name[name], 100) for name in names], float)
        for score, by_name in rows.items()
    }
    terms["lpips"] *= rng.normal(1, 0.02, (len(names), 100))

    def scored(reached):
        known = np.array([np.isin(IDS, list(reached[name].samples)) for name in names])
        return Scores(matrices_of(terms, names, known), "lpips", IDS, np.arange(100))

    return raced(names, LOOKS, scored, RaceOptions(finalists=1), VerdictOptions())


@given(st.lists(st.integers(1, 40), min_size=1, max_size=5), st.integers(0, 99))
def test_looks_grow_by_whole_episodes_and_give_each_data_set_its_share(sizes, seed):
    samples = [
        Identity(id=f"{d}/{e}/{camera}", episode=str(e), dataset=str(d))
        for d, size in enumerate(sizes)
        for e in range(size)
        for camera in "ab"
    ]
    looks, before = looks_at(samples, seed), frozenset()
    assert looks == looks_at(samples[::-1], seed) and len(looks[-1].samples) == len(samples)
    for look in looks:
        assert before < look.samples and len(look.samples) == 2 * look.episodes
        counts, before = Counter(id[0] for id in look.samples), look.samples
        for d, size in enumerate(sizes):
            assert abs(counts[str(d)] / 2 - size * look.episodes / sum(sizes)) <= 3


def test_the_seed_changes_the_draw():
    assert looks_at(SAMPLES, 1)[0] != LOOKS[0]


def test_a_clear_loser_leaves_at_once_with_an_estimate():
    field = field_of(lpips={"good": 0.1, "poor": 0.2})
    left = field.dropped()["poor"]
    assert (field.finalists, left["episodes"], left["close"]) == (["good"], 8, False)
    assert 0.19 < left["estimates"]["lpips"]["low"] < 0.2 < left["estimates"]["lpips"]["high"] < 0.21


def test_an_equal_one_is_named_as_close():
    assert [left["close"] for left in field_of(lpips={"a": 0.1, "b": 0.1}).dropped().values()] == [True]


@pytest.mark.parametrize(
    "rows",
    [
        {"lpips": {"lucky": np.where(UNSEEN & (np.arange(100) % 9 == 0), 0.9, 0.1), "sound": 0.13}},
        {
            "lpips": {"lucky": 0.1, "sound": 0.2},
            "scene_lost": {"lucky": UNSEEN * np.arange(100) % 2, "sound": 0},
        },
        {"lpips": {"lucky": 0.1, "sound": 0.2}, "motion_error": {"lucky": 0.2 + 0.3 * UNSEEN, "sound": 0.2}},
    ],
    ids=["blows up", "loses the scene", "stops obeying"],
)
def test_a_leader_that_fails_only_on_later_episodes_lets_the_others_back_in(rows):
    assert field_of(**rows).recommendation.best == "sound"


def test_a_leader_that_lacks_many_clips_puts_no_fuller_one_out():
    field = field_of(lpips={"sparse": np.where(UNSEEN, np.nan, 0.1), "full": 0.2})
    assert not field.dropped()["full"]["partial"]


def test_the_blurrier_one_that_moves_right_is_not_dropped_for_its_looks():
    field = field_of(lpips={"sharp": 0.1, "right": 0.3}, motion_error={"sharp": 0.5, "right": 0.1})
    assert field.finalists == ["right"] and "motion_error" in field.dropped()["sharp"]["reason"]


@pytest.mark.parametrize("curve", CURVES)
def test_small_races_choose_as_full_sweeps_do(curve):
    found = simulated(CURVES[curve], trials=4, checkpoints=20, episodes=64)
    assert found.within_margin == 1 and (found.clips < 0.9 or curve == "flat")
