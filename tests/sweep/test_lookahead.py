"""What a GPU's actor does ahead of a unit's turn."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.clips import sample_id, save, scenery, write_sweep
from wmscore import storage
from wmscore.engine.lookahead import Lookahead
from wmscore.engine.plan import Plan, Unit
from wmscore.engine.score_pair import OpenUnit, PairScorer
from wmscore.inputs import decoding
from wmscore.sweep.prepare import prepare
from wmscore.sweep.settings import read_settings


def test_a_unit_is_then_scored_without_decoding_or_reading_the_store(tmp_path, weights, monkeypatch):
    settings = write_sweep(tmp_path, samples=1, checkpoints=3, length=5, size=(32, 32))
    save(Path(settings["benchmark"], sample_id(0), "gripper_scenario.mp4"), scenery(length=5, size=(32, 32)))
    Path(settings["generations"], "step_2", sample_id(0), "gen.mp4").write_bytes(b"no video")
    given = settings | {"metrics": "lpips,latent_l2", "baselines": False}
    plan = Plan(job := prepare(read_settings(None, given), lambda asked: "cpu"))
    unit = Unit(job.samples[0], list(plan.tasks.values()), plan.keys.contexts[sample_id(0)])
    scorer = PairScorer({name: job.scorers[name] for name in ("lpips", "latent_l2")}, job.store, "cpu", 4)
    plain = OpenUnit(unit, job.protocol)
    expected = [scorer.score_pair(plain, task) for task in unit.tasks]

    clips = OpenUnit(unit, job.protocol, validates=False)
    with ThreadPoolExecutor(2) as threads:
        ahead = Lookahead(clips, scorer, threads)
        decoded = [ahead.clip(index) for index in range(3)]
        ahead.close()
    assert decoded[1] is None
    assert scorer.score_pair(clips, unit.tasks[1]).failures == expected[1].failures != {}
    for module, name in ((decoding, "decode"), (storage, "read")):
        monkeypatch.setattr(module, name, lambda *_: pytest.fail("the device would wait"))
    for index in (0, 2):
        assert scorer.score_pair(clips, unit.tasks[index], decoded[index])[:2] == expected[index][:2]
