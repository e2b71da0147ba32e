"""The report in a browser, as the tests and the benchmark drive it."""

import base64
import json
import subprocess

from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from tests.results.footage import number_of
from tests.support.programs import require
from tests.support.servers import wait_until

# The frame that the page says it shows, and each tile's mean level in its upper and its lower third.
PICTURE = """({
  frame: document.getElementById("tiles").dataset.frame ?? null,
  label: document.getElementById("frame").textContent,
  tiles: Object.fromEntries([...document.querySelectorAll("#tiles canvas")].map((canvas) => {
    const third = Math.floor(canvas.height / 3);
    const copy = new OffscreenCanvas(canvas.width, canvas.height)
      .getContext("2d", { willReadFrequently: true });
    copy.drawImage(canvas, 0, 0);
    return [canvas.dataset.tile, [0, 2 * third].map((top) => {
      const { data } = copy.getImageData(0, top, canvas.width, third);
      return data.reduce((sum, level, i) => sum + (i % 4 < 3 ? level : 0), 0) / (0.75 * data.length);
    })];
  })),
})"""


class Player:
    """What every browser's driver shares. It needs `value`, which evaluates an expression in the page."""

    def picture(self, frame=None):
        """Once the player shows that frame, or any."""
        shown = "document.getElementById('tiles').dataset.frame"
        wait_until(lambda: self.value(f"{shown} === '{frame}'" if frame is not None else f"!!{shown}"), 20)
        return self.value(PICTURE)

    def numbers(self, picture):
        """The frame numbers that the real and the generated tiles bear."""
        return {number_of(levels[0]) for name, levels in picture["tiles"].items() if "error" not in name}

    def watch(self, frames):
        """Plays until so many different frames were on show, and returns every picture that was seen."""
        self.value("document.getElementById('play').click()")
        seen = []
        wait_until(lambda: seen.append(self.value(PICTURE)) or len({p["frame"] for p in seen}) >= frames, 30)
        self.value("document.getElementById('play').click()")
        return seen


class Page(Player):
    def __init__(self, browser):
        self.browser = browser
        self._server = None

    def open(self, place, address=""):
        """`place` is an output folder, or the URL of `wmscore view`."""
        self._server = place if str(place).startswith("http") else None
        self.browser.get("about:blank")
        self.browser.get((self._server or f"file://{place}/report.html") + address)
        assert self.value("document.body.dataset.ready"), self.complaints()
        return self

    def resize(self, width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def complaints(self):
        """The console's lines and the requests to other places, since the last call."""
        lines = [line["message"] for line in self.browser.get_log("browser")]
        events = (json.loads(line["message"])["message"] for line in self.browser.get_log("performance"))
        urls = [e["params"]["request"]["url"] for e in events if e["method"] == "Network.requestWillBeSent"]
        # The first is the browser's own start page.
        own = ("chrome", "data:", "blob:", "about:", *filter(None, [self._server]))
        strays = [url for url in urls if not url.startswith(own) and not url.endswith("/report.html")]
        return [line for line in lines if not line.startswith("chrome://")] + strays

    def value(self, expression):
        return self.browser.execute_script(f"return {expression}")

    def each(self, selector, expression="e.textContent"):
        return self.value(f"[...document.querySelectorAll({json.dumps(selector)})].map(e => {expression})")

    def find(self, selector, text=None):
        found = self.browser.find_elements(By.CSS_SELECTOR, selector)
        element = found[0 if text is None else self.each(selector, "e.textContent.trim()").index(text)]
        self.browser.execute_script(
            "arguments[0].scrollIntoView({block: 'center', inline: 'center'})", element
        )
        return element

    def click(self, selector, text=None):
        self.find(selector, text).click()

    def select(self, selector, value):
        Select(self.find(selector)).select_by_value(value)

    def pick(self, *names):
        self.click("#chooser summary")
        for name in names:
            self.click("#chooser label span", name)
        self.click("#chooser summary")

    def names(self, section="leaderboard"):
        return self.each(f"#{section} tbody tr:not([hidden]) .name")

    def rows(self, selector):
        """Each cell's text, without its explanation's button."""
        cells = "[...e.cells].map(cell => cell.textContent.replace(/\\?$/, '').trim())"
        return self.each(f"{selector} tbody tr:not([hidden])", cells)

    def chart(self, section, title, expression):
        """An expression of `chart`, once that is in sight and drawn."""
        selector = f"#{section} figure[data-title={json.dumps(title, ensure_ascii=False)}] canvas"
        self.find(selector)
        self.browser.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0], 50))")
        wait_until(lambda: self.each(selector, "!!Chart.getChart(e)")[0], 20)
        return self.each(selector, f"(chart => {expression})(Chart.getChart(e))")[0]

    def printed(self, path):
        """The text of its PDF, and what pdfinfo says of it."""
        require("pdftotext", "pdfinfo")
        pdf = self.browser.execute_cdp_cmd("Page.printToPDF", {"preferCSSPageSize": True})
        path.write_bytes(base64.b64decode(pdf["data"]))
        text, facts = (
            subprocess.check_output(command, encoding="utf-8")
            for command in (["pdftotext", "-layout", path, "-"], ["pdfinfo", path])
        )
        return text, facts
