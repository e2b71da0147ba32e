"""The report in a real browser."""

import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from tests.results.sweeps import HOSTILE_NAMES, make_sweep
from wmscore.schema import Record


def console(browser):
    """Without the lines of the browser's own start page."""
    return [line for line in browser.get_log("browser") if not line["message"].startswith("chrome://")]


def show(browser, sweep, path):
    browser.get(f"file://{sweep.write(path)}/report.html")


def texts(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
    return browser.execute_script(script, selector)


def names(browser):
    return texts(browser, "#leaderboard > .scroll tbody tr:not([hidden]) td:first-child")


@pytest.mark.parametrize("checkpoints", [1, 3, 100])
def test_it_opens_offline_without_errors_and_fits_the_window(browser, tmp_path, checkpoints):
    errors = {f"step_{1000 * (i + 1)}": 1 + i % 2 + 1 / (i + 1) for i in range(checkpoints)}
    show(browser, make_sweep(errors, episodes=6), tmp_path)
    assert console(browser) == []
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert browser.execute_script("return document.body.scrollWidth <= window.innerWidth")
    assert browser.execute_script(
        "return document.images.length && [...document.images].every(i => i.naturalWidth)"
    )
    assert len(names(browser)) == checkpoints + 2
    sections = set(browser.execute_script("return [...document.querySelectorAll('section')].map(s => s.id)"))
    assert sections >= {"leaderboard", "horizon", "splits", "worst", "paths", "problems", "provenance"}
    assert (sections >= {"training", "lead", "regressions"}) == (checkpoints > 1)


def test_sorting_filtering_and_choosing_a_score(browser, tmp_path):
    show(browser, make_sweep({"step_9": 2, "step_10": 1, "step_100": 6}), tmp_path)
    headings = {th.text: th for th in browser.find_elements(By.CSS_SELECTOR, "#leaderboard th")}
    headings["fvd ↓"].click()
    assert names(browser) == ["step_10", "step_9", "(frozen)", "step_100", "(reference)"]
    headings["fvd ↓"].click()
    assert names(browser) == ["step_100", "(frozen)", "step_9", "step_10", "(reference)"]
    headings["checkpoint"].click()
    assert names(browser)[2:] == ["step_9", "step_10", "step_100"]

    browser.find_element(By.ID, "filter").send_keys("STEP_1")
    assert names(browser) == ["step_10", "step_100"]

    Select(browser.find_element(By.ID, "split")).select_by_visible_text("fvd ↓")
    assert "robot kuka (n=8, unstable)" in texts(browser, ".split:not([hidden]) th")


def test_names_stay_text(browser, tmp_path):
    sweep = make_sweep({name: 1 + i for i, name in enumerate(HOSTILE_NAMES)})
    sweep.note(HOSTILE_NAMES[0], sweep.ids[:1], lag="</li><script>")
    show(browser, sweep, tmp_path)
    assert names(browser)[:-2] == HOSTILE_NAMES == texts(browser, "#horizon .key")[:-1]
    assert texts(browser, "h1")[0].startswith("<script> is best")
    assert browser.execute_script("return document.scripts.length") == 1 and console(browser) == []


def test_every_tie_with_the_best_is_bold_even_behind_a_checkpoint_that_is_worse(browser, tmp_path):
    sweep = make_sweep({"best": 1.0, "steady": 1.2, "erratic": 1.0}, metrics=["lpips"])
    sweep.records["erratic", "lpips", sweep.ids[0]] = Record({"lpips": 2.0})
    show(browser, sweep, tmp_path)
    assert names(browser)[:3] == ["best", "steady", "erratic"]
    assert texts(browser, "#leaderboard tr:has(.leading) td:first-child") == ["best", "erratic"]
