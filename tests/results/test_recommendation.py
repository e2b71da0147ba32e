"""The steps of the recommendation, on sweeps made of records."""

import numpy as np
import pytest

from benchmarks.recommendation import share_won
from tests.results.sweeps import METRICS, Sweep, _run, make_sweep
from tests.results.test_commands import wmscore
from wmscore.declarations import LENGTH_NOTE, Column, Declaration
from wmscore.report.leaderboard import leaderboard, leaders_line
from wmscore.schema import REFERENCE, Identity, Null, Outcome, Record
from wmscore.scorers import lpips, motion

MEMORY = Declaration(
    name="memory", columns=(Column("loop", "lower", "", "", False, aspect="memory", margin=0.02),)
)
DRIFT = Declaration(
    name="drift", columns=(Column("drift", "lower", "", "", False, aspect="following", margin=2),)
)
DECLARED = [METRICS[0], motion.METRIC, lpips.LPIPS, lpips.TLPIPS, DRIFT, MEMORY]
RIGHT, SHARP = {"motion_error": 0.04, "lpips": 0.2}, {"motion_error": 0.5, "lpips": 0.1}


def sweep_of(figures, episodes=11):
    """Each checkpoint's clips scatter by a few percent around its figures."""
    named = {score for values in figures.values() for score in values}
    metrics = [metric for metric in DECLARED if named & set(metric.score_names) or metric.name == "video"]
    sweep = Sweep(
        [Identity(id=f"e{i:02}", episode=f"e{i}") for i in range(episodes)], metrics, run=_run(metrics)
    )
    rng = np.random.default_rng(0)
    for name, values in figures.items():
        for id in sweep.ids:
            sweep.outcomes[name, id] = Outcome("ok")
            for metric in metrics:
                drawn = {
                    c.name: rng.random() < values[c.name]
                    if c.summary == "rate"
                    else values[c.name] * rng.normal(1, 0.03)
                    for c in metric.columns
                    if c.name in values
                }
                sweep.records[name, metric.name, id] = Record(drawn)
    return sweep


def verdict_of(figures, episodes=11, **options):
    return sweep_of(figures, episodes).results(**options).run["verdict"]


def bold(results, score):
    return {row.checkpoint for row in leaderboard(results).rows if row.cells[score].leading}


def test_the_right_motion_beats_a_sharp_picture_and_the_headline_gives_the_price():
    sweep = sweep_of({"backwards": {"motion_error": 1, "lpips": 0.15}, "half": SHARP, "right": RIGHT})
    results = sweep.results()
    verdict = results.run["verdict"]
    assert (
        verdict["order"]
        == ["right", "half", "backwards"]
        == [r.checkpoint for r in leaderboard(results).rows]
    )
    assert verdict["answer"].startswith("right is recommended: it follows the action best (motion_error 0.04")
    assert "; half looks sharper (lpips 0.10" in verdict["answer"]
    assert [(a["aspect"], a["leaders"]) for a in verdict["aspects"]] == [
        ("following", ["right"]),
        ("appearance", ["half"]),
    ]
    assert "Following: right (motion_error" in leaders_line(results)
    assert sweep.results(rank_by="lpips").run["verdict"]["order"] == ["half", "backwards", "right"]


def test_a_significant_gap_under_the_margin_leaves_the_choice_to_appearance():
    verdict = verdict_of({"a": RIGHT, "b": {"motion_error": 0.08, "lpips": 0.1}})
    assert verdict["answer"].startswith("b is best on lpips") and verdict["steps"][0]["dropped"] == []


def test_a_gap_from_one_episode_is_not_significant():
    sweep = sweep_of({"a": RIGHT, "b": RIGHT | {"lpips": 0.1}})
    sweep.records["b", "motion", "e00"] = Record({"motion_error": 1.0})
    assert sweep.results().best == "b"


def test_with_few_episodes_the_margin_alone_decides_and_nothing_is_bold():
    results = sweep_of({"half": SHARP, "right": RIGHT}, episodes=3).results()
    assert results.best == "right" and "the margins alone decided" in repr(results)
    assert bold(results, "lpips") == bold(results, "motion_error") == set()
    assert "the best" not in leaderboard(results).legend()


@pytest.mark.parametrize("episodes", [6, 8, 11])
def test_a_cheat_does_not_hide_among_a_hundred_checkpoints(episodes):
    verdict = verdict_of({f"step_{i}": RIGHT for i in range(99)} | {"half": SHARP}, episodes)
    assert verdict["order"][-1] == "half"


def test_where_none_follows_that_step_is_skipped_but_standing_still_loses():
    verdict = verdict_of(
        {
            "frozen": {"stalled": 1, "motion_error": 1, "lpips": 0.1},
            "soft": {"stalled": 0, "motion_error": 0.7, "lpips": 0.3},
            "sharp": {"stalled": 0, "motion_error": 0.9, "lpips": 0.2},
        }
    )
    assert verdict["order"] == ["sharp", "soft", "frozen"]
    assert "No checkpoint follows the action" in verdict["answer"] and "skipped" in verdict["answer"]


def test_a_checkpoint_that_fails_one_way_drops_none_that_fails_less_in_another():
    figures = {
        "dark": {"stalled": 0, "scene_lost": 1, "lpips": 0.1},
        "fair": {"stalled": 0.4, "scene_lost": 0, "lpips": 0.2},
    }
    assert verdict_of(figures, episodes=40)["best"] == "fair"


def test_memory_decides_where_drift_does_not():
    verdict = verdict_of({"faithful": {"drift": 0.9, "loop": 0.02}, "forgets": {"drift": 0.8, "loop": 0.3}})
    assert verdict["best"] == "faithful" and "it remembers best" in verdict["answer"]


def test_a_score_that_stillness_wins_never_decides_and_is_not_bold_under_the_real_clips():
    figures = {"calm": {"tlpips": 0.02}, "right": {"tlpips": 0.05}, REFERENCE: {"tlpips": 0.05}}
    results = sweep_of(figures).results()
    assert results.best is None and "stands still would win tlpips" in repr(results)
    assert bold(results, "tlpips") == set()
    assert sweep_of(figures).results(rank_by="tlpips").best == "calm"
    assert bold(sweep_of(figures | {"calm": {"tlpips": 0.09}}).results(), "tlpips") == {"right"}


def test_among_equal_motions_the_best_appearance_is_recommended():
    assert share_won(100, episodes=11, spread=0.5) >= 0.95
    assert share_won(30, episodes=11, spread=0.5, handicap=0.3) == 0


@pytest.mark.parametrize(("error", "wins"), [(0.1, True), (0.19, False)])
def test_a_checkpoint_that_lacks_a_clip_gets_the_worst_score_there(error, wins):
    sweep = sweep_of({"bad": {"lpips": 0.6}, "fair": {"lpips": 0.2}, "lacks": {"lpips": error}})
    sweep.lose("lacks", ["e05"])
    results = sweep.results()
    assert results.best == ("lacks" if wins else "fair")
    assert ("lacks 1 sample, but wins" if wins else "lacks is better than fair on the 10 clips") in repr(
        results
    )
    assert bold(results, "lpips") == (set() if wins else {"fair"})


def test_luck_on_a_few_clips_does_not_win():
    sweep = sweep_of({"honest": {"lpips": 0.2}, "sly": {"lpips": 0.15}})
    sweep.lose("sly", sweep.ids[2:])
    assert sweep.results().best == "honest"


def test_having_no_value_by_its_own_fault_fails_that_step():
    sweep = sweep_of({"foggy": {"drift": 1, "lpips": 0.1}, "honest": {"drift": 1, "lpips": 0.2}})
    for id in sweep.ids:
        sweep.records["foggy", "drift", id] = Record({"drift": Null("tracking was lost", own_fault=True)})
    assert sweep.results().best == "honest"


@pytest.mark.parametrize("noted", [True, False])
@pytest.mark.parametrize(("length", "best"), [(20, "long"), (77, "short")])
def test_a_rollout_that_stopped_early_does_not_win(length, best, noted):
    sweep = sweep_of({"long": {"drift": 6}, "short": {"drift": 1}})
    for name, frames in (("long", 81), ("short", length)):
        if noted:
            sweep.note(name, sweep.ids, **{LENGTH_NOTE: str(frames)})
        for id in [] if noted else sweep.ids:
            sweep.records[name, "drift", id] = Record(
                sweep.records[name, "drift", id].scores, {"x": np.ones(frames)}
            )
    results = sweep.results()
    assert results.best == best and ("stops early on 11 samples" in repr(results)) == (best == "long")


def test_the_gate_and_the_regressions_follow_the_recommendation(tmp_path):
    sweep = sweep_of({"step_1": SHARP, "step_2": RIGHT, "step_3": SHARP})
    out, again = sweep.write(tmp_path / "a"), sweep.write(tmp_path / "b")
    (line,) = (line for line in sweep.results().run["verdict"]["findings"] if "checkpoint before" in line)
    assert "on motion_error" in line and "step_3" in line and "step_2" not in line

    def gates(old, new, *flags):
        across = out, again, "--old-checkpoint", old, "--new-checkpoint", new
        forms = (old, new, "--out", out), across
        return {wmscore("compare", *form, "--fail-on-regression", *flags).exit_code for form in forms}

    assert (gates("step_1", "step_2"), gates("step_2", "step_3")) == ({0}, {4})
    assert gates("step_1", "step_2", "--metrics", "lpips") == {4}
    table = wmscore("table", out, again, "--format", "csv").stdout
    assert "step_2" in table.splitlines()[1]


def test_the_best_of_seeds_is_not_compared_with_their_mean(tmp_path):
    sweep = sweep_of({"a": RIGHT})
    mean = sweep.write(tmp_path / "mean")
    sweep.run["settings"]["seeds"] = "best"
    assert "--seeds is mean" in wmscore("table", mean, sweep.write(tmp_path / "best")).stderr


def test_most_in_a_data_set_is_said_only_where_the_sets_differ():
    for seed in range(5):
        sweep = make_sweep({"step_1": 1.0, "step_2": 1.5}, seed=seed, metrics=["lpips"])
        (line,) = sweep.results().run["verdict"]["findings"]
        assert "checkpoint before: step_2" in line and "most in" not in line


def test_names_without_steps_have_no_checkpoint_before(tmp_path):
    sweep = make_sweep({"base": 1.0, "model_v1": 2.0, "model_v2": 2.5})
    sweep.write(tmp_path)
    assert "before" not in (tmp_path / "report.md").read_text()
    assert not any("before" in text for text in sweep.results().exhibits["evidence"])
