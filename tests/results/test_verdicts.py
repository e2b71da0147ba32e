import numpy as np
import pytest

from tests.results.sweeps import METRICS, comparison, figure, make_sweep
from wmscore.errors import Refused
from wmscore.metrics import frechet_distance
from wmscore.results.model import where
from wmscore.results.options import VerdictOptions, check_rank_by
from wmscore.schema import FROZEN, REFERENCE, Null, Outcome, Record

STEPS = {"step_1": 2.5, "step_2": 1.7, "step_3": 1.0}


def findings(results):
    return "\n".join(results.run["verdict"]["findings"])


def test_the_ranking_follows_quality_and_the_lead_is_real():
    results = make_sweep(STEPS).results()
    assert results.run["verdict"]["order"] == ["step_3", "step_2", "step_1"]
    assert "step_3 is best on lpips" in repr(results) and "ahead of every other checkpoint" in repr(results)
    assert findings(results) == ""
    for metric in ("lpips", "psnr", "fvd"):
        ahead, behind = (
            comparison(results, *pair, metric) for pair in (("step_3", "step_2"), ("step_2", "step_3"))
        )
        values = [figure(results, name, metric)["value"] for name in ("step_3", "step_2")]
        assert (ahead["verdict"], behind["verdict"]) == ("better", "worse")
        assert ahead["difference"] == pytest.approx(values[0] - values[1]) == -behind["difference"]
        assert ahead["ci_low"] < ahead["difference"] < ahead["ci_high"] == -behind["ci_low"]


@pytest.mark.parametrize("episodes", [4, 12])
def test_a_copy_of_a_checkpoint_is_tied_with_it(episodes):
    sweep = make_sweep(STEPS | {"twin": 9}, episodes)
    sweep.records |= {("twin", *key[1:]): r for key, r in sweep.records.items() if key[0] == "step_3"}
    results = sweep.results()
    assert (results.best, results.run["verdict"]["tied"]) == ("step_3", ["twin"])
    rows = where(results.comparisons, a="twin", b="step_3").to_pylist()
    assert {(row["verdict"], row["difference"], row["p_value"]) for row in rows} == {("tied", 0, 1)}
    assert figure(results, "twin", "lpips")["rank"] == 1
    assert ("too few" in repr(results)) == (episodes == 4)


def test_few_episodes_give_a_ranking_but_no_verdict():
    results = make_sweep(STEPS, episodes=4, cameras=3).results()
    assert results.best == "step_3" and "too few" in repr(results)
    assert set(results.comparisons["verdict"].to_pylist()) == {"too few"}


def test_deleting_the_hardest_clips_does_not_win():
    sweep = make_sweep({"honest": 1.0, "sly": 1.15})
    kept = sweep.ids[:16]
    sweep.lose("sly", sweep.ids[16:])
    results = sweep.results()
    sly = figure(results, "sly", "lpips")
    assert sly["value"] < figure(results, "honest", "lpips")["value"]
    assert (results.best, sly["rank"], sly["n"], sly["complete"]) == ("honest", None, 16, False)
    assert comparison(results, "sly", "honest", "lpips")["verdict"] == "worse"
    assert "sly (lacks 8 samples)" in findings(results)

    sly, honest, real = (
        [sweep.records[name, "fvd", id].arrays["logits"][0] for id in kept]
        for name in ("sly", "honest", REFERENCE)
    )
    on_shared = frechet_distance(sly, real) - frechet_distance(honest, real)
    assert comparison(results, "sly", "honest", "fvd")["difference"] == pytest.approx(on_shared)


def test_being_untrackable_does_not_win_and_counts_for_that_metric_only():
    sweep = make_sweep({"honest": 1.0, "foggy": 0.9})
    for id in sweep.ids[-6:]:
        sweep.records["foggy", "drift", id] = Record(
            {"drift_percent": Null("tracking was lost", own_fault=True)}
        )
    assert sweep.results(rank_by="drift").best == "honest"
    results = sweep.results()
    assert results.best == "foggy" and "foggy is incomplete on drift_percent" in findings(results)
    (row,) = where(results.samples, checkpoint="foggy", sample=sweep.ids[-1]).to_pylist()
    assert (row["status"], row["drift_percent"], row["nulls"]) == (
        "ok",
        None,
        "drift_percent: tracking was lost",
    )


def test_a_damaged_reference_and_ungenerated_samples_are_dropped_for_all():
    sweep = make_sweep(STEPS)
    for name in STEPS:
        sweep.lose(
            name, sweep.ids[:1], Outcome("failed", "the reference is damaged", reference_at_fault=True)
        )
        sweep.lose(name, sweep.ids[-5:])
    results = sweep.results()
    assert results.best == "step_3" and "a subset, 18 of 24" in findings(results)
    assert results.run["verdict"]["dropped"][sweep.ids[0]] == "the reference is damaged"
    assert {
        figure(results, name, metric)["n"] for name in (*STEPS, FROZEN) for metric in ("psnr", "fvd")
    } == {18}
    assert len(where(results.samples, checkpoint="step_1")) == 24


def test_without_a_complete_checkpoint_no_distance_between_sets_names_a_best():
    sweep = make_sweep({"a": 1, "b": 2})
    sweep.lose("a", sweep.ids[-3:])
    sweep.lose("b", sweep.ids[:1])
    results = sweep.results(rank_by="fvd")
    assert results.best is None and "No checkpoint is ranked on fvd" in repr(results)
    assert comparison(results, "a", "b", "lpips")["n"] == 20
    assert sweep.results().best == "a"


def test_a_checkpoint_without_clips_has_nulls_with_a_reason():
    sweep = make_sweep({"a": 1, "empty": 1})
    sweep.lose("empty", sweep.ids)
    rows = where(sweep.results().summary, checkpoint="empty").to_pylist()
    assert {(row["value"], row["n"], row["reason"]) for row in rows} == {(None, 0, "no sample was scored")}


def test_a_copy_of_the_reference_is_not_ranked_and_suspicions_reach_the_headline():
    sweep = make_sweep({"leak": 0.01, "late": 1.0})
    sweep.note("leak", sweep.ids, copy="it is identical to its reference")
    sweep.note("late", sweep.ids[:5], lag="it lags its reference")
    results = sweep.results()
    assert results.best == "late" and figure(results, "leak", "psnr")["rank"] is None
    assert "Suspected lag in late (5 of 24 clips): it lags its reference." in findings(results)
    assert "significantly worse than a rival" not in findings(results)


def test_the_headline_names_where_the_winner_loses():
    sweep = make_sweep({"a": 1, "b": 2})
    for id in sweep.ids:
        sweep.records["a", "psnr", id] = Record({"psnr": sweep.records["b", "psnr", id].scores["psnr"] - 0.5})
    assert "a is significantly worse than a rival on psnr (b)." in findings(sweep.results())


def test_baselines_are_shown_but_not_ranked():
    results = make_sweep({"base": 2.0, "tuned": 1.0}, frozen=1.5).results()
    assert "Does not beat the frozen frame: base (psnr, lpips, fvd, kvd)." in findings(results)
    assert figure(results, FROZEN, "lpips")["rank"] is None and figure(results, "base", "lpips")["rank"] == 2
    shown = set(where(results.summary, checkpoint=REFERENCE)["metric"].to_pylist())
    assert shown == {"drift_percent", "collapse_frame"}


def test_a_regression_is_placed_within_its_run_and_dataset():
    sweep = make_sweep({"a/step_1": 1.0, "a/step_2": 1.3, "b/step_1": 2.0})
    hit = [sample.id for sample in sweep.samples if sample.dataset == "set0"]
    for id in hit:
        sweep.records["a/step_2", "lpips", id] = Record(
            {"lpips": sweep.records["a/step_2", "lpips", id].scores["lpips"] + 0.03}
        )
    results = sweep.results()
    (line,) = (line for line in findings(results).splitlines() if "checkpoint before" in line)
    assert "a/step_2" in line and "most in set0" in line and "b/step_1" not in line
    (link,) = results.exhibits["evidence"][line]
    assert link["sample"] in hit and link["checkpoints"] == ["a/step_2", "a/step_1"]
    shown = [(clip["sample"], clip["checkpoints"]) for clip in results.exhibits["clips"]]
    assert (link["sample"], link["checkpoints"]) in shown


def test_collapses_are_summarised_as_a_share_and_fewer_are_better():
    results = make_sweep({"steady": 0.5, "shaky": 2.0}).results()
    collapsed = where(results.samples, checkpoint="shaky")["collapse_frame"].drop_null()
    assert figure(results, "shaky", "collapse_frame")["value"] == len(collapsed) / 24 > 0
    steady = figure(results, "steady", "collapse_frame")
    assert (steady["value"], steady["rank"], steady["n"]) == (0, 1, 24) and steady["ci_high"] > 0.2


def test_frames_hold_each_scored_frame():
    sweep = make_sweep({"a": 1})
    rows = where(sweep.results().frames, checkpoint="a", sample=sweep.ids[3])
    assert rows["frame"].to_pylist() == list(range(1, 9))
    assert np.array_equal(rows["psnr"], sweep.records["a", "psnr", sweep.ids[3]].frames["psnr"][1:])


def test_the_order_of_samples_changes_nothing():
    sweep = make_sweep(STEPS, episodes=20)
    first = sweep.results()
    sweep.samples.reverse()
    assert sweep.results() == first


@pytest.mark.parametrize(
    ("metrics", "rank_by", "expected"),
    [
        (None, None, "lpips"),
        (["psnr", "fvd"], None, "psnr"),
        (["drift"], None, "drift_percent"),
        (None, " KVD", "kvd"),
        (["video"], None, None),
    ],
)
def test_which_score_ranks(metrics, rank_by, expected):
    assert make_sweep(STEPS, metrics=metrics).results(rank_by=rank_by).run["verdict"]["rank_by"] == expected


def test_a_ranking_that_the_metrics_cannot_give_is_refused():
    with pytest.raises(Refused, match="did you mean 'lpips'"):
        check_rank_by(VerdictOptions(rank_by="lpisp"), METRICS)
