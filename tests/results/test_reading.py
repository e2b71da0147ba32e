"""The short table, the explanations and a race, in the terminal, in Markdown and in tables."""

import hashlib
import re
from importlib.resources import files
from pathlib import Path

import pytest

from tests.results.sweeps import make_sweep, raced
from tests.results.test_commands import line_of, wmscore
from wmscore.declarations import Column, Declaration
from wmscore.probe.metrics import PROBE_METRICS
from wmscore.report.explanations import explanation
from wmscore.report.short_names import short_names
from wmscore.report.trackers import Trackers
from wmscore.results.scores import declared_scores
from wmscore.schema import Record
from wmscore.scorers.registry import VIDEO_METRICS

SCORES = declared_scores([*VIDEO_METRICS.built_in.values(), *PROBE_METRICS.built_in.values()])


def test_every_built_in_score_explains_itself_without_leaning_on_its_neighbour():
    for score in SCORES:
        text = explanation(score)
        assert re.fullmatch(rf"{score.name} (measures|is).{{15,}}\. .*is better.*\.", text), text
        assert not re.search(r"measures (its|that|their|the same)|between (them|those)|the the", text), text
        assert bool(score.unit) <= (", in " in text)


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("motion_lag", "motion_lag measures, in frames, how late the motion is"),
        ("roterr", "roterr measures, in radians, CamI2V's RotErr"),
        ("fvd", "fvd measures the Fréchet distance between the generated and the real I3D"),
        ("collapse_frame", "collapse_frame is, for one clip, the first frame of"),
    ],
)
def test_an_explanation_is_a_sentence(name, start):
    assert explanation(next(score for score in SCORES if score.name == name)).startswith(start)


def test_the_terminal_has_a_column_for_each_aspect_and_the_flags_beside_the_name(tmp_path):
    sweep = make_sweep({"a": 1, "b": 1.5, "c": 2}, metrics=["video", "lpips"])
    rate = {"better": "lower", "description": "Share", "summary": "rate", "aspect": "intact", "margin": 0.1}
    columns = Column("stops", **rate), Column("fades", **rate), Column("area", None, "Area")
    sweep.metrics.append(Declaration(name="faults", columns=columns))
    sweep.run["metrics"]["faults"] = sweep.run["metrics"]["lpips"]
    for name, id in sweep.outcomes:
        sweep.records[name, "faults", id] = Record({"stops": name == "b", "fades": name == "c", "area": 1})
    text = wmscore("report", sweep.write(tmp_path)).stdout
    assert line_of(text, "# ").split() == ["#", "checkpoint", "flags", "n", "stops", "↓", "lpips", "↓"]
    assert re.search(r"Stays intact +Appearance", text) and "lpips measures the perceptual distance." in text
    assert re.search(r"\n1 +a +24 +0%= .* 0\.\d+\* ", text)
    # Its 0% in the column must not be all that is said.
    assert re.search(r" c +behind on fades +24 +0%.*\n +fades 100%", text)


def test_long_names_lose_only_what_they_share():
    names = [f"wan21_action_cond_lr{r}_bs256_cosine/step_{step}" for r in (1, 2) for step in (5, 6)]
    assert list(short_names([*names, "base"]).values()) == [
        f"…lr{r}…step_{s}" for r in (1, 2) for s in (5, 6)
    ]
    assert short_names(names[:1]) == short_names([*names, "…lr1…step_5"]) == {}


def test_a_race_in_the_terminal_markdown_tables_and_compare(tmp_path):
    out = raced().write(tmp_path / "race")
    said = "The race dropped 2 of 4 checkpoints: 1 after 4 and 1 after 8 episodes. It scored 72 of 96 clips."
    assert said in wmscore("report", out).stdout
    markdown = Path(out, "report.md").read_text()
    assert line_of(markdown, "step_2 ") == r"| step_2 | 8 | 16 | 0.2000 ±0.0200 | It was \<behind\>. |"
    assert "than the finalist before: step_4" in markdown and "checkpoint before" not in markdown
    table = wmscore("table", out).stdout
    assert "The 2 finalists of a race of 4." in table and "step_1" not in table
    assert wmscore("compare", "step_3", "step_4", "--out", out, "--fail-on-regression").exit_code == 4
    refused = wmscore("compare", "step_1", "step_3", "--out", out)
    assert (
        refused.exit_code == 2 and "the race dropped step_1 after 8 samples of 4 episodes" in refused.stderr
    )
    other = make_sweep({"step_3": 1.0}).write(tmp_path / "other")
    assert (
        wmscore("compare", other, out).exit_code == 0 and "race of" not in wmscore("table", out, other).stdout
    )


def test_trackers_get_a_races_estimates_under_names_that_say_partial():
    curve = Trackers([], "out")._curves(raced().results())["step_N"]
    charts = {
        name: [step for step, each in curve if each == f"wmscore/{name}"]
        for name in ("lpips", "lpips_partial")
    }
    assert charts == {"lpips": [3, 4], "lpips_partial": [1, 2]} and curve[1, "wmscore/lpips_partial"] == 0.3


def test_captions_name_the_preset_and_the_real_set(tmp_path):
    sweep = make_sweep({"a": 1}, episodes=3)
    sweep.run |= {"settings": {"preset": "irasim"}, "real_set": {"clips": 2048, "left_out": 0, "bytes": 1}}
    out = sweep.write(tmp_path / "out")
    for text in (wmscore("table", out).stdout, *(path.read_text() for path in Path(out).glob("report.*"))):
        assert "Preset: irasim." in text and "against a real set of 2,048 clips" in text
    sweep.run["real_set"]["bytes"] = 2
    assert "--real-set" in wmscore("table", out, sweep.write(tmp_path / "other")).stderr


def test_the_chart_library_is_the_pinned_file_and_its_licence_is_in_the_page(tmp_path):
    library, licences = (
        files("wmscore.report") / "vendor" / name for name in ("chart.umd.min.js", "LICENSES.txt")
    )
    assert hashlib.sha256(library.read_bytes()).hexdigest() in licences.read_text()
    assert (
        licences.read_text()
        in Path(make_sweep({"a": 1}, episodes=3).write(tmp_path), "report.html").read_text()
    )
