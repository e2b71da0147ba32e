"""Reading, choosing, comparing and printing, in a real browser."""

import itertools
import re
import shutil

import pytest
from selenium.webdriver.common.action_chains import ActionChains

from tests.conftest import ROOT
from tests.results.sweeps import HOSTILE_NAMES, comparison, make_sweep, raced
from tests.support.commands import exit_code
from tests.support.servers import wait_until
from wmscore.report import pages
from wmscore.report.leaderboard import difference_cell, leaderboard
from wmscore.results.model import where
from wmscore.schema import FROZEN, Record

LABELS = "chart.data.datasets.map(dataset => dataset.label)"
POINTS = "chart.data.datasets[0].data"


def steps(count):
    return {f"step_{1000 * (i + 1)}": 1 + i % 2 + 1 / (i + 1) for i in range(count)}


@pytest.fixture(scope="module")
def four(tmp_path_factory):
    sweep = make_sweep({"step_9": 2, "step_10": 1, "step_100": 6, "step_200": 1})
    sweep.lose("step_9", sweep.ids[:2])
    results = sweep.results()
    return results.save(tmp_path_factory.mktemp("four")), results


@pytest.mark.parametrize("checkpoints", [1, pytest.param(100, marks=pytest.mark.slow)])
def test_it_opens_offline_with_the_answer_on_the_first_screen(page, tmp_path, checkpoints):
    page.open(make_sweep(steps(checkpoints), episodes=6).write(tmp_path))
    assert len(page.names()) == checkpoints and page.value("document.body.scrollWidth <= innerWidth")
    boxes = page.each(
        "#answer, #leaderboard thead th, #leaderboard tbody tr:first-child", "e.getBoundingClientRect()"
    )
    assert all(box["right"] <= 1280 and box["bottom"] <= 900 for box in boxes)
    assert page.each("#leaderboard .aspect") == ["Appearance", "Realism"]
    sections = set(page.each("section:not([hidden])", "e.id"))
    assert sections >= {
        "leaderboard",
        "compare",
        "horizon",
        "clips",
        "scores",
        "splits",
        "paths",
        "provenance",
    }
    assert (sections >= {"training", "lead"}) == (checkpoints > 1)


def test_any_two_get_the_verdicts_of_the_comparisons_table(page, four):
    out, results = four
    page.open(out)
    directed = [score for score in results.scores.values() if score.better]
    seen = set()
    for a, b in itertools.permutations([*results.run["checkpoints"], FROZEN], 2):
        page.value(f"location.hash = 'a={a}&b={b}'")
        wait_until(lambda: page.each("#a, #b", "e.value") == [a, b], 10)  # noqa: B023
        shown = {row[0].split()[0]: row for row in page.rows("#verdicts")}
        assert set(shown) == {score.name for score in directed}
        for score in directed:
            found = where(results.comparisons, a=a, b=b, metric=score.name).to_pylist()
            _, verdict, difference, *_, n = shown[score.name]
            seen.add(verdict)
            if not found:
                assert (verdict, n) == ("–", "")
                continue
            row, show = found[0], results.formats[score.name]
            interval = (
                f" [{show(row['ci_low'])}, {show(row['ci_high'])}]" if row["ci_low"] is not None else ""
            )
            assert (verdict, n) == (row["verdict"], str(row["n"]))
            assert difference == difference_cell(row, show).text + interval
    assert seen == {"better", "worse", "tied", "–"}


@pytest.mark.slow
def test_the_clips_on_which_two_differ_most_and_the_table_of_clips(page, four):
    out, results = four
    page.open(out, "#a=step_100&b=step_9")
    page.select("#score", "psnr")
    a, b = (
        {r["sample"]: r["psnr"] for r in where(results.samples, checkpoint=name).to_pylist()}
        for name in ("step_100", "step_9")
    )
    gaps = {id: a[id] - b[id] for id in a if b[id] is not None}
    expected = sorted(gaps, key=lambda id: -abs(gaps[id]))[:10]
    assert page.rows("#differing") == [[id, *(f"{x[id]:.2f}" for x in (gaps, a, b))] for id in expected]

    assert [row[0] for row in page.rows("#clips")] == sorted(a, key=a.get)[:10]
    page.click("#clips th button", "psnr ↑")
    page.click("#more")
    assert [row[0] for row in page.rows("#clips")] == sorted(a, key=a.get, reverse=True)


@pytest.mark.slow
def test_every_table_and_chart_follows_the_choice_and_the_address_keeps_it(page, four):
    def shown():
        tables = [
            page.names(),
            page.names("scores"),
            *([r[0] for r in page.rows(s)] for s in ("#lead", "#splits")),
        ]
        charts = [
            page.chart("training", "lpips ↓", f"{POINTS}.map(point => point.name)"),
            page.chart("horizon", "lpips ↓", LABELS),
            page.chart("paths", page.each("#paths figure", "e.dataset.title")[-1], LABELS),
        ]
        (names,) = {frozenset(n for n in names if n.startswith("step")) for names in tables + charts}
        return names

    def colour():
        return page.chart(
            "horizon", "lpips ↓", "chart.data.datasets.find(d => d.label == 'step_100').borderColor"
        )

    everyone, two = set(four[1].run["checkpoints"]), {"step_10", "step_100"}
    before = page.open(four[0]) and colour()
    assert shown() == everyone and page.rows("#problems")
    page.pick(*two)
    assert shown() == two and page.each("#a, #b", "e.value") == ["step_10", "step_100"]
    assert colour() == before and page.rows("#problems") == []
    page.browser.refresh()
    assert shown() == two
    page.browser.back()
    page.browser.back()
    assert shown() == everyone and not any(page.each("#chooser [type=checkbox]", "e.checked"))
    page.browser.forward()
    page.browser.forward()
    assert page.open(four[0], page.value("location.hash")) and shown() == two

    page.click("#horizon .legend button", "step_100")
    assert page.chart("horizon", "lpips ↓", LABELS) == ["step_10", FROZEN]


@pytest.mark.slow
def test_back_shows_the_table_that_its_heading_names(page, four):
    def shown():
        return page.each("#split", "e.value")[0], float(page.rows("#splits")[0][1].split()[0]) > 5

    page.open(four[0]).select("#split", "psnr")
    assert shown() == ("psnr", True)
    page.browser.get("about:blank")
    page.browser.back()
    assert shown() == ("psnr", True)
    page.browser.back()
    assert shown() == ("lpips", False)
    page.select("#split", "fvd")
    assert "robot kuka (n=8, unstable)" in page.each("#splits th")


def test_the_first_click_on_a_heading_puts_the_best_first(page, tmp_path):
    page.open(make_sweep({"a": 2, "b": 6, "c": 1}, episodes=6).write(tmp_path))
    for heading in ("psnr ↑", "fvd ↓"):
        page.click("#leaderboard th button", heading)
        assert page.names() == ["c", "a", "b"]
        page.click("#leaderboard th button", heading)
        assert page.names() == ["b", "a", "c"]
    page.browser.refresh()
    assert page.names() == ["b", "a", "c"]
    page.browser.back()
    assert page.names() == ["c", "a", "b"]


def test_names_stay_text(page, tmp_path):
    names = [*HOSTILE_NAMES, "</script><!--data-->", "__proto__", "a&pick=b #c%20+"]
    sweep = make_sweep({name: 1 + i for i, name in enumerate(names)}, episodes=6)
    sweep.note(names[0], sweep.ids[:1], lag="</li><script>")
    page.open(sweep.write(tmp_path))
    assert (
        page.names() == names == page.each("#horizon .legend button")[:8] == page.each("#chooser label span")
    )
    assert page.each("h1") == ["<script>"] and page.each("#answer")[0].startswith("<script> is best")
    assert len(page.each("script")) == 3 and page.each("img") == []
    page.pick(*names[-2:])
    page.browser.refresh()
    assert page.names() == names[-2:] == page.each("#a, #b", "e.value")


@pytest.mark.slow
def test_a_tie_is_told_from_a_lead_and_equal_values_share_a_mark(page, tmp_path):
    sweep = make_sweep({"best": 1.0, "twin": 1.0, "steady": 1.2, "erratic": 1.0}, metrics=["lpips", "psnr"])
    for id in sweep.ids:
        sweep.records["twin", "lpips", id] = sweep.records["erratic", "lpips", id] = sweep.records[
            "best", "lpips", id
        ]
        sweep.records["steady", "psnr", id] = Record({"psnr": 50.0})
    sweep.records["erratic", "lpips", sweep.ids[0]] = Record({"lpips": 2.0})
    page.open(sweep.write(tmp_path))
    assert page.names() == ["best", "twin", "steady", "erratic"]
    assert page.each("#leaderboard tr:has(.tie) .name") == ["best", "twin", "erratic"]
    assert page.each("#leaderboard tr:has(.lead) .name") == ["steady"]
    marks = f"{POINTS}.map(point => point.mark)"
    assert page.chart("training", "lpips ↓", marks) == ["tie", "tie", "", "tie"]
    assert page.chart("training", "psnr ↑", marks) == ["", "", "lead", ""]


def point_at(page, title, index):
    """Returns the tooltip."""
    x, y = page.chart(
        "training",
        title,
        f"(p => [p.x - chart.width / 2, p.y - chart.height / 2])(chart.getDatasetMeta(0).data[{index}])",
    )
    canvas = page.find(f'#training figure[data-title="{title}"] canvas')
    ActionChains(page.browser, 0).move_to_element_with_offset(canvas, round(x), round(y)).perform()
    return wait_until(lambda: page.each("#tip:not([hidden])"), 10)[0]


@pytest.mark.slow
def test_scores_baselines_and_points_explain_themselves(page, four):
    page.open(four[0]).click("#leaderboard th[data-sort=psnr] .about")
    assert page.each("#tip") == ["psnr measures, in dB, the peak signal to noise ratio. Higher is better."]
    page.click("#leaderboard tfoot .about")
    assert page.each("#tip")[0].startswith("(frozen) repeats") and page.value("location.hash") == ""
    assert point_at(page, "lpips ↓", 2).startswith(f"step_100: {four[1].scalars('step_100')['lpips']:.4f} ±")
    scales = (
        "[chart.scales.x, chart.scales.y].map(s => Math.abs(s.getPixelForValue(1) - s.getPixelForValue(0)))"
    )
    across, up = page.chart("paths", page.each("#paths figure", "e.dataset.title")[0], scales)
    assert across == pytest.approx(up, rel=0.02)


@pytest.mark.slow
def test_a_races_dropped_checkpoints_are_hollow_points_with_when_and_why(page, tmp_path):
    page.open(raced().write(tmp_path))
    assert page.names() == ["step_3", "step_4"] and [row[0] for row in page.rows("#race")] == [
        "step_2",
        "step_1",
    ]
    hollow = "chart.data.datasets[0].pointBackgroundColor.map(colour => colour == 'transparent')"
    assert page.chart("training", "lpips ↓", hollow) == [True, True, False, False]
    assert "Partial: dropped after 8 samples of 4 episodes. It was far behind." in point_at(
        page, "lpips ↓", 0
    )
    page.pick("step_1")
    assert page.names() == [] and len(page.rows("#race")) == 1


@pytest.mark.slow
def test_a_distance_along_the_horizon_is_drawn_at_each_segments_last_frame(page, tmp_path):
    sweep = make_sweep({"a": 1}, episodes=3)
    segments = ({"last_frame": last, "value": 2 * last} for last in (15, 31))
    sweep.run["horizon"] = [{"checkpoint": "a", "metric": "fvd", **segment} for segment in segments]
    page.open(sweep.write(tmp_path))
    assert page.chart("horizon", "fvd ↓", POINTS) == [{"x": 15, "y": 30}, {"x": 31, "y": 62}]


@pytest.mark.slow
def test_a4_holds_every_checkpoint_and_every_score(page, tmp_path):
    sweep = make_sweep(steps(40), episodes=6).with_more_scores(14)
    results = sweep.results()
    text, facts = page.open(results.save(tmp_path / "out")).printed(tmp_path / "report.pdf")
    assert "(A4)" in facts
    table = text.partition("All scores")[2].partition("Is the lead real?")[0]
    board = leaderboard(results)
    assert len(board.scores) == 20 and all(score.name in table for score in board.scores)
    for row in board.rows:
        words = " ".join(re.findall(rf"(?<!\S){re.escape(row.checkpoint)}(?!\S).*", table)).split()
        assert {cell.text for cell in row.cells.values() if cell.text} <= set(words), row.checkpoint
    assert page.each(".on-paper, .not-on-paper") == []


@pytest.mark.slow
def test_on_a_phone_a_long_name_leaves_room_for_the_scores(page, tmp_path):
    names = [
        f"wan21_1.3b_action_conditioned_lr1e-4_bs256_cosine_ema_{i}/checkpoint-{i}000" for i in (1, 2, 3)
    ]
    page.resize(390, 844)
    page.open(make_sweep(dict(zip(names, (1, 2, 3), strict=True)), episodes=6).write(tmp_path))
    assert page.value("document.documentElement.scrollWidth") == 390
    page.each(".scroll", "e.scrollLeft = 1000")
    assert max(page.each(".figures th[scope=row]", "e.getBoundingClientRect().right")) < 0.45 * 390


@pytest.mark.slow
def test_what_does_not_fit_in_the_file_is_left_out_and_said_to_be(page, tmp_path, monkeypatch):
    results = make_sweep(steps(40), episodes=6).with_more_scores(14).results()
    whole = pages.Report(results).html()
    start = whole.index(b'["pairs other_score_9"')
    limit = len(whole) - (whole.index(b"</script>", start) - start)
    monkeypatch.setattr(pages, "MOST_BYTES", limit)
    page.open(results.save(tmp_path))
    assert (tmp_path / "report.html").stat().st_size < limit + 2000
    a, b = page.each("#a, #b", "e.value")
    assert page.rows("#verdicts")[0][:2] == ["lpips ↓", comparison(results, a, b, "lpips")["verdict"]]
    assert "left out" in page.each("#verdicts td .about", "e.ariaLabel")[-1]


@pytest.mark.slow
def test_a_folder_of_format_1_gives_the_page_with_its_stills(page, tmp_path):
    shutil.unpack_archive(ROOT / "tests/formats/v1-every-metric.tar.xz", tmp_path, filter="data")
    for name in ("probe", "rollouts", "robots"):
        assert exit_code("report", tmp_path / "out" / name) == 0
        page.open(tmp_path / "out" / name)
        assert (
            page.names()
            and page.rows("#verdicts")
            and page.each("#findings li", "!!e.querySelector('a')").count(False) == 0
        )
        assert any(page.each("#tiles img", "e.src.length > 100")) == (name != "probe")
