"""The report's player in real browsers, on real video files."""

import shutil

import pytest
from selenium.webdriver.common.keys import Keys

from tests.results.conftest import without_real_time_priority
from tests.results.footage import DARKEST, LENGTH, numbered
from tests.results.page import Player
from tests.support.clips import save
from tests.support.commands import exit_code
from tests.support.firefox import Firefox, connection_to_firefox
from tests.support.programs import require

REGRESSION = "step_3 vs step_2"


def assert_in_step(player, seen):
    for picture in seen:
        assert len(player.numbers(picture)) == 1
        assert picture["label"] == f"frame {picture['frame']}"
    assert len({player.numbers(picture).pop() for picture in seen}) > 3


def test_the_regression_opens_at_its_worst_frame_and_shows_its_flicker(page, flickering):
    page.open(flickering[0]["out"]).click("#findings a", REGRESSION)
    opened = page.picture(DARKEST)
    assert page.numbers(opened) == {DARKEST} and page.each("#tiles figcaption span")[:3] == [
        "Real",
        "step_3",
        "step_2",
    ]
    page.find("#scrubber").send_keys(Keys.HOME)
    dimmed, errors = [], []
    for frame in range(LENGTH):
        picture = page.picture(frame)
        assert page.numbers(picture) == {frame}
        tiles = picture["tiles"]
        dimmed.append(tiles["0"][1] < 0.8 * tiles["real"][1])
        errors.append(tiles["error 0"][1] > 30 + tiles["error 1"][1])
        assert tiles["1"][1] == pytest.approx(tiles["real"][1], abs=4)
        page.click("#later")
    assert dimmed == errors == [frame % 2 == 1 for frame in range(LENGTH)]


@pytest.mark.slow
def test_it_plays_in_step_and_the_address_keeps_the_clip_and_the_frame(page, flickering):
    settings, results = flickering
    page.open(settings["out"]).click("#findings a", REGRESSION)
    page.picture(DARKEST)
    assert_in_step(page, page.watch(frames=LENGTH - 3))
    page.click("#worst")
    page.click("#earlier")
    page.picture(DARKEST - 1)
    page.browser.refresh()
    assert page.numbers(page.picture(DARKEST - 1)) == {DARKEST - 1}

    (sample,) = page.each("#clip-title b")
    rows = [r for r in results.frames.to_pylist() if (r["checkpoint"], r["sample"]) == ("step_3", sample)]
    (curve,) = page.each("#curve", "Chart.getChart(e).data.datasets[0].data.map(point => point.y)")
    assert curve == pytest.approx([row["psnr"] for row in rows], rel=1e-4)
    assert float(page.each("#tiles output")[1]) == pytest.approx(curve[DARKEST - 2], abs=0.01)

    page.browser.back()
    page.picture()
    assert page.each("#tiles figcaption span") == ["Real", "step_2", "Error of step_2"]


@pytest.mark.slow
def test_a_clip_that_the_file_lacks_is_not_taken_for_another(page, flickering):
    page.open(flickering[0]["out"], "#clip=0&of=step_1&of=step_3")
    assert "wmscore view" in page.each("#clip-message")[0] and page.each("#tiles canvas") == []


@pytest.mark.slow
def test_analyze_and_batch_write_the_same_page(page, tmp_path):
    frames = numbered(length=14, size=(96, 128))
    for name in ("a", "<b>"):
        save(tmp_path / f"videos/{name}.mp4", frames)
    flags = ["--metrics", "quality", "--output"]
    real = ["--reference", tmp_path / "videos/a.mp4"]
    assert exit_code("analyze", tmp_path / "videos/<b>.mp4", *real, *flags, tmp_path / "one") == 0
    picture = page.open(tmp_path / "one").picture()
    assert page.numbers(picture) == {int(picture["frame"])}
    assert page.each("h1") == ["<b>.mp4"] and page.each("#tiles figcaption span") == [
        "<b>.mp4",
        "(reference)",
    ]
    assert page.each("#findings li")[0].startswith("Quality: ") and page.each("#findings a.playable")

    assert exit_code("batch", tmp_path / "videos", *flags, tmp_path / "all") == 0
    assert_in_step(page, page.open(tmp_path / "all").picture() and page.watch(frames=5))
    assert sorted(row[0] for row in page.rows("#clips")) == ["<b>", "a"]


class FirefoxPlayer(Firefox, Player):
    pass


@pytest.mark.slow
def test_it_plays_in_firefox(flickering, tmp_path):
    program = "firefox" if shutil.which("firefox") and not shutil.which("firefox-esr") else "firefox-esr"
    require(program)
    url = f"file://{flickering[0]['out']}/report.html"
    with connection_to_firefox(without_real_time_priority(program, tmp_path), tmp_path) as connection:
        firefox = FirefoxPlayer(connection)
        firefox.get(url)
        firefox.picture()
        firefox.value(f"[...document.links].find(link => link.textContent == '{REGRESSION}').click()")
        worst = firefox.picture(DARKEST)
        assert (
            firefox.numbers(worst) == {DARKEST} and worst["tiles"]["0"][1] < 0.5 * worst["tiles"]["real"][1]
        )
        firefox.value("document.getElementById('later').click()")
        assert firefox.numbers(firefox.picture(DARKEST + 1)) == {DARKEST + 1}
        assert_in_step(firefox, firefox.watch(frames=6))
        firefox.get(f"{url}#pick=step_1&pick=step_3")
        assert firefox.value("document.querySelector('#verdicts .verdict').textContent") == "better"
        assert firefox.value("document.querySelectorAll('#leaderboard tbody tr:not([hidden])').length") == 2
    assert [e["params"]["text"] for e in firefox.events if e["method"] == "log.entryAdded"] == []
    asked = {e["params"]["request"]["url"] for e in firefox.events if e["method"].startswith("network")}
    assert [each for each in asked if not each.startswith((url, "blob:", "data:"))] == []
