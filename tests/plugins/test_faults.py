"""A metric's faults stay its own."""

import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import wmscore
from tests.results.sweeps import figure
from tests.support.clips import as_flags, sample_id, save, scenery, write_sweep
from tests.support.commands import exit_code
from wmscore import Column, FeatureSet, Metric, Record
from wmscore.results.model import where
from wmscore.scorers.registry import VIDEO_METRICS


@pytest.fixture
def settings(tmp_path):
    return write_sweep(tmp_path)


def short(function, name="mine"):
    return wmscore.metric(better="lower", name=name)(function)


def full(score, **fields):
    return Metric(**{"name": "mine", "score": score, "columns": (Column("mine", "lower", "Mine"),)} | fields)


def with_features(rows):
    sets = (FeatureSet("rows", "Rows", frechet="mine"),)
    return full(lambda pair: Record(arrays={"rows": rows(pair)}), columns=(), feature_sets=sets)


@pytest.mark.parametrize(
    ("metric", "reason"),
    [
        (short(lambda generated, real: 1 / 0), r"ZeroDivisionError: division by zero \(test_faults.py, line"),
        (short(lambda generated, real: sys.exit(1)), "SystemExit"),
        (short(lambda generated, real: None), "must hold real numbers"),
        (short(lambda generated, real: np.zeros(8)), r"one for each of 9 frames, not \(8,\)"),
        (short(lambda generated, real: np.nan), "NaN or infinite"),
        (short(lambda generated, real: [0] * 8 + [np.inf]), "NaN or infinite on some frames"),
        (full(lambda pair: 1.0), "must return a Record"),
        (full(lambda pair: Record({"other": 1.0})), "other, which is not among its columns"),
        (full(lambda pair: Record({"mine": 1.0}, {"mine": np.ones((9, 2))})), r"shape \(frames,\)"),
        (
            full(lambda pair: Record({"mine": len(pair.sample.id)})),
            "sample's id, which is not in its `needs`",
        ),
        (with_features(lambda pair: np.ones(4)), r"shape \(rows, dimensions\)"),
        (
            with_features(lambda pair: np.ones((2, 1 + int(next(pair.truth.frames()).sum()) % 97))),
            "dimensions",
        ),
    ],
)
def test_only_its_own_column_is_lost(scored, settings, metric, reason):
    results = wmscore.score(**settings | {"metrics": [metric, "psnr"]})
    assert results.scalars("step_2") == {"psnr": scored[1].scalars("step_2")["psnr"]}
    assert results.best == "step_2"
    assert re.search(reason, figure(results, "step_2", "mine")["reason"])


@wmscore.metric(better=None)
def brightest(generated):
    return generated.max()


@wmscore.metric(better="lower")
def contrast_ratio(generated, real):
    return abs(float(real.std()) / float(generated[-1].std()) - 1)


@pytest.mark.parametrize("executor", ["inline", "on_ray"])
def test_raising_on_its_worst_clip_does_not_make_a_checkpoint_win(settings, request, capsys, executor):
    request.getfixturevalue(executor)
    save(Path(settings["generations"], "step_2", sample_id(0), "gen.mp4"), 0 * scenery())
    settings |= {"metrics": f"{__name__}:contrast_ratio,psnr", "workers": 1}
    for computed in (6, 1):
        assert exit_code("run", *as_flags(settings)) == 3
        assert "contrast_ratio failed on 1 clip: unexpected ZeroDivisionError" in capsys.readouterr().out
        results = wmscore.load(settings["out"])
        assert (results.run["counts"]["computed"], results.run["errors"]) == (computed, {"contrast_ratio": 1})
    assert (results.best, figure(results, "step_2", "contrast_ratio")["complete"]) == ("step_1", False)
    assert figure(results, "step_2", "psnr")["n"] == 3


def test_raising_on_a_reference_is_said_too(settings):
    metric = with_features(lambda pair: np.ones((2, 2)) * (1 / (pair.generation is not pair.reference)))
    results = wmscore.score(**settings | {"metrics": [metric, "psnr"]})
    assert results.run["errors"] == {"mine": 3}
    assert "ZeroDivisionError" in figure(results, "step_2", "mine")["reason"]


@pytest.mark.slow
def test_a_worker_that_cannot_import_it_scores_the_rest(settings, on_ray, importable, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    code = "import wmscore\n@wmscore.metric(better='lower')\ndef one(generated, real): return 1"
    (tmp_path / "elsewhere/only_here.py").write_text(code)
    importable(tmp_path / "elsewhere")
    results = wmscore.score(**settings | {"metrics": "psnr,only_here:one", "workers": 1})
    assert (results.best, list(results.scalars())) == ("step_2", ["psnr"])
    assert (
        "a worker cannot load it (No module named 'only_here')" in figure(results, "step_1", "one")["reason"]
    )


def test_writing_to_its_clips_changes_no_other_score(scored, settings):
    vandal = short(lambda generated, real: generated.fill(0) or real.fill(0) or 0)
    results = wmscore.score(**settings | {"metrics": [vandal, "psnr", "ssim"]})
    assert results.scalars("step_2") == {"mine": 0, **scored[1].scalars("step_2")}


def test_a_series_of_another_metrics_name_stays_apart(settings):
    results = wmscore.score(**settings | {"metrics": ["quality", short(lambda clip: [7] * 9, "sharpness")]})
    frames = where(results.frames, checkpoint="step_1")
    assert set(frames["sharpness"].drop_null().to_pylist()) == {7}
    assert min(frames["quality.sharpness"].to_pylist()) > 7


def test_each_named_array_of_the_reference_has_its_own_key(settings):
    def score(pair):
        one, two = (pair.reference_arrays(str(n), lambda clip, n=n: {"x": np.array(n)})["x"] for n in (1, 2))
        return Record({"mine": float(10 * one + two)})

    assert wmscore.score(**settings | {"metrics": [full(score)]}).scalars() == {"mine": 12}


class Windowed(wmscore.Options):
    window: int = 3


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ("no_such_module:mae", r"cannot load the metric no_such_module:mae \(ModuleNotFoundError"),
        ("numpy:nothing", "cannot load the metric numpy:nothing"),
        ("numpy:mean", "numpy:mean is not a metric; put @wmscore.metric"),
        ([short(len, "psnr")], "psnr is the name of a built-in metric"),
        ([short(len, "status")], "another column named status"),
        (["psnr", short(len, "arm_psnr")], "another column named arm_psnr"),
        ([short(len), short(abs)], "another metric named mine"),
        ([full(len, options=Windowed)], "the option window of mine has the name of a setting"),
        ([full(len, needs=("prompt",))], "mine needs a prompt, which no sample has"),
    ],
)
def test_refusals(settings, metrics, message):
    with pytest.raises(wmscore.Refused, match=message):
        wmscore.score(**settings | {"metrics": metrics})


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: wmscore.metric(better="lower")(lambda clip: 0), "'<lambda>' cannot name a metric"),
        (lambda: wmscore.metric(better="up")(len), "must be 'higher', 'lower' or None"),
        (lambda: full(len, variant="{size} pixels"), "{size}, which is not an option"),
        (lambda: full(len, reads=("promt",)), "'promt', which is not a field of a sample"),
    ],
)
def test_a_wrong_declaration_is_refused_where_it_is_made(declare, message):
    with pytest.raises(wmscore.Refused, match=message):
        declare()


@wmscore.metric(better="lower")
def unfinished(generated, real):
    raise NotImplementedError("later")


def test_check_tries_it_before_the_night(settings, capsys):
    assert exit_code("check", *as_flags(settings | {"metrics": f"{__name__}:contrast_ratio"})) == 0
    assert exit_code("check", *as_flags(settings | {"metrics": f"{__name__}:unfinished"})) == 3
    assert "problem: 1 × unfinished fails: unexpected NotImplementedError: later" in capsys.readouterr().out


def test_analyze_reports_it_too(tmp_path, capsys):
    clip = save(tmp_path / "clip.npy", scenery())
    assert exit_code("analyze", clip, "--metrics", f"quality,{__name__}:brightest", "--output", tmp_path) == 0
    assert f"brightest: {scenery().max()}." in capsys.readouterr().out
    assert "| brightest |" in (tmp_path / "report.md").read_text()


def test_a_broken_package_spoils_only_the_runs_that_name_it(settings, importable, tmp_path):
    (tmp_path / "site/broken-1.dist-info").mkdir(parents=True)
    (tmp_path / "site/broken-1.dist-info/METADATA").write_text("Name: broken\nVersion: 1\n")
    (tmp_path / "site/broken-1.dist-info/entry_points.txt").write_text(
        "[wmscore.metrics]\nodd = broken:odd\n"
    )
    (tmp_path / "site/broken.py").write_text("raise OSError('libcuda is missing')")
    importable(tmp_path / "site")
    assert wmscore.score(**settings).run["warnings"] == []
    with pytest.raises(wmscore.Refused, match=r"odd \(OSError: libcuda is missing"):
        wmscore.score(**settings | {"metrics": "odd"})
    assert "libcuda is missing" in VIDEO_METRICS.choose(["all"]).broken["odd"]


def test_an_absent_package_costs_only_its_metric(tmp_path, monkeypatch, weights):
    monkeypatch.setitem(
        VIDEO_METRICS.built_in,
        "drift",
        replace(VIDEO_METRICS.built_in["drift"], packages=("no_such_package",)),
    )
    save(tmp_path / "runs/a/clip.npy", scenery())
    (tmp_path / "manifest.csv").write_text("id,pose\nclip,d*2\n")
    settings = {
        "benchmark": tmp_path / "manifest.csv",
        "generations": tmp_path / "runs",
        "out": tmp_path / "out",
    }
    results = wmscore.score(**settings)
    assert "shake_px" in results.scalars()
    assert "drift was left out: it needs the package no_such_package" in results.run["warnings"][0]
    with pytest.raises(wmscore.Refused, match="drift cannot run: it needs the package"):
        wmscore.score(**settings, metrics="drift")
