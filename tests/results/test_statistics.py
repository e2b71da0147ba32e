import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.calibration import World, mean_rates, set_power, set_rates
from wmscore.results.statistics import margins, means, paired_tests


def test_the_interval_is_students_over_episodes():
    by_episode = np.random.default_rng(0).normal(size=(9, 3))
    estimate = means(by_episode.reshape(1, -1), np.repeat(np.arange(9), 3))
    expected = scipy.stats.ttest_1samp(by_episode.mean(axis=1), 0).confidence_interval(0.9)
    assert estimate.value[0] + margins(estimate, 0.9)[0] == pytest.approx(expected.high)


def test_one_pair_gets_the_exact_permutation_p_value():
    differences = np.random.default_rng(1).normal(0.6, size=10)
    expected = scipy.stats.permutation_test((differences,), np.mean, permutation_type="samples").pvalue
    assert paired_tests(differences[None], np.arange(10), 0.95, 0).p_value[0] == pytest.approx(expected)


def test_cameras_of_one_episode_add_no_certainty():
    differences = np.random.default_rng(2).normal(0.3, size=(3, 15))
    once = paired_tests(differences, np.arange(15), 0.95, 0)
    thrice = paired_tests(np.repeat(differences, 3, axis=1), np.repeat(np.arange(15), 3), 0.95, 0)
    assert thrice.p_value == pytest.approx(once.p_value) and thrice.above == pytest.approx(once.above)


@pytest.mark.parametrize(
    ("episodes", "confidence", "too_few"), [(5, 0.95, True), (6, 0.95, False), (6, 0.99, True)]
)
def test_too_few_means_that_even_a_clean_sweep_would_not_show(episodes, confidence, too_few):
    tests = paired_tests(np.full((1, episodes), 3.0), np.arange(episodes), confidence, 0)
    assert (tests.too_few[0], tests.different[0], np.isnan(tests.p_value[0])) == (
        too_few,
        not too_few,
        too_few,
    )


@settings(max_examples=80, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 50), st.floats(0, 0.5))
def test_a_verdict_agrees_with_its_interval_and_its_p_value(seed, samples, lost):
    rng = np.random.default_rng(seed)
    differences = rng.normal(rng.normal(size=(6, 1)), size=(6, samples))
    differences[rng.random(differences.shape) < lost] = np.nan
    tests = paired_tests(differences, rng.integers(samples, size=samples), 0.95, seed)
    value = tests.means.value
    assert list(tests.different) == list((value - tests.below > 0) | (value + tests.above < 0))
    assert list(tests.different) == list(tests.p_value <= 0.05)
    assert list(tests.too_few) == list(np.isnan(tests.above))


@pytest.mark.parametrize("samples", [21, 77])
def test_means_are_calibrated(samples):
    rates = mean_rates(World(samples), 500)
    assert rates["ties called different"] <= 0.07 < rates["the same, if cameras counted as independent"]
    assert rates["any of 20 equals called worse"] <= 0.10
    assert rates["a 20% loss is found"] > 0.2
    assert 0.92 <= rates["intervals cover the mean"] <= 0.98
    assert 0.92 <= rates["paired intervals cover a 50% loss"] <= 0.98


@pytest.mark.slow
def test_distances_between_sets_are_calibrated():
    rates = set_rates(World(21, dimensions=60), 800)
    assert rates["ties called different"] <= 0.07
    assert rates["shrunk against noisy called different"] <= 0.07
    assert rates["any of 20 equals called worse"] <= 0.10
    assert rates["kernel: ties called different"] <= 0.07
    assert abs(rates["kernel: mean for equal distributions, in standard errors"]) < 3


def test_distances_between_sets_find_real_faults():
    rates = set_power(World(77), 30)
    assert rates["20% more noise is found"] > 0.8 and rates["kernel: a shift of 0.1 σ is found"] > 0.4
