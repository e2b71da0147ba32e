"""An encoder cannot win by collapsing or shrinking its latents."""

import numpy as np
import pytest

import wmscore


def rollouts(noise, dimensions=32, scale=1.0, seed=0):
    rng = np.random.default_rng(seed)
    mixing = np.linalg.qr(rng.normal(size=(32, 32)))[0][:dimensions]
    target = rng.normal(size=(12, 6, dimensions)).cumsum(axis=1) @ mixing + 0.002 * rng.normal(
        size=(12, 6, 32)
    )
    pred = target + noise * rng.normal(size=(12, 6, dimensions)) @ mixing
    return {"pred": scale * pred, "target": scale * target}


def probed(root, checkpoints, **settings):
    (root / "saved").mkdir()
    for name, arrays in checkpoints.items():
        np.savez(root / f"saved/{name}.npz", **arrays)
    return wmscore.score_saved(saved=root / "saved", out=root / "out", **settings)


@pytest.mark.parametrize(
    "cheat",
    [rollouts(2, 1, 0.01), rollouts(0.01, 1), dict.fromkeys(("pred", "target"), np.ones((12, 6, 32)))],
    ids=["worse than frozen", "predictable", "constant"],
)
def test_a_collapsed_encoder_is_named_and_does_not_win(tmp_path, cheat):
    results = probed(tmp_path, {"cheat": cheat, "healthy": rollouts(0.5)})
    verdict = results.run["verdict"]
    assert results.scalars("cheat")["rollout_error"] < results.scalars("healthy")["rollout_error"]
    assert results.best == "healthy" and "collapsed encoder" in verdict["flags"]["cheat"]
    assert any(finding.startswith("Collapsed encoder in cheat: ") for finding in verdict["findings"])
    assert verdict["too_still"] == {"rollout_error": ["cheat"]}


def test_a_lone_collapsed_encoder_is_named(tmp_path):
    results = probed(tmp_path, {"cheat": rollouts(2, 1)})
    assert "collapsed encoder" in results.run["verdict"]["flags"]["cheat"]


@pytest.mark.parametrize("metrics", [None, "rollout"])
def test_the_scale_of_the_latents_does_not_count(tmp_path, metrics):
    results = probed(tmp_path, {"good": rollouts(0.5), "small": rollouts(1, scale=0.01)}, metrics=metrics)
    figures = results.scalars("small")
    assert results.best == "good" and results.run["verdict"]["flags"]["small"] == []
    assert figures["relative_error"] == pytest.approx(figures["rollout_error"] / figures["frozen_error"])


def test_in_one_latent_space_the_plain_error_ranks(tmp_path):
    verdict = probed(tmp_path, {"good": rollouts(0.5, 2), "bad": rollouts(1, 2)}).run["verdict"]
    assert (verdict["best"], verdict["rank_by"], verdict["findings"]) == ("good", "rollout_error", [])
