"""What the report costs: its clips in a sweep, the page at scale in Chromium, and a clip in `wmscore view`.

    python -m benchmarks.report sweep CLIPS WEIGHTS DIR [--metrics …] [--samples 4] [--checkpoints 8]
    python -m benchmarks.report view DIR
    python -m benchmarks.report scale DIR [--samples 240] [--checkpoints 100]

`sweep` comes first, and leaves its sweep in DIR. CLIPS is any folder of .mp4 files; it needs ffmpeg.
`scale` scores nothing: its records are random, and its videos are those of that sweep.
"""

import argparse
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import cycle, product
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import numpy as np

import wmscore
from benchmarks.reduce_scale import SAMPLES
from benchmarks.sweep import write_sweep
from tests.results.conftest import start_browser
from tests.results.page import Page
from tests.results.sweeps import make_sweep
from tests.results.test_view import serving
from wmscore.engine import driver
from wmscore.report.pages import report_files
from wmscore.schema import FROZEN, REFERENCE, Null, Outcome, Record
from wmscore.scorers.registry import VIDEO_METRICS

EVERY_METRIC = "motion,psnr,ssim,lpips,tlpips,fvd,fid,latent_l2,drift,jitter,memory,quality"
# Runs an action, and answers in milliseconds once a condition holds and the next frame is drawn.
_TIMED = """
const done = arguments[0], started = performance.now();
{action};
const afterPainting = () => requestAnimationFrame(() => setTimeout(() => done(performance.now() - started)));
const look = () => ({until} ? afterPainting() : setTimeout(look, 5));
look();
"""


def sweep(args: argparse.Namespace) -> None:
    if not (args.dir / "benchmark").exists():
        clips = sorted(args.clips.rglob("*.mp4"))
        write_sweep(clips[:: -(len(clips) // args.samples)][: args.samples], args.dir, args.checkpoints)
    shutil.rmtree(args.dir / "out", ignore_errors=True)
    places = {name: args.dir / name for name in ("benchmark", "generations", "out")}
    with_clips, spent = driver.with_clips, []

    def timed(*arguments: Any) -> Any:
        started = time.perf_counter()
        results = with_clips(*arguments)
        spent.append(time.perf_counter() - started)
        return results

    for label in ("first run", "rerun"):
        started = time.perf_counter()
        with patch.object(driver, "with_clips", timed):
            results = wmscore.score(**places, metrics=args.metrics, weights=args.weights, device="cpu")
        rest = time.perf_counter() - started - spent[-1]
        count = len(results.exhibits["clips"])
        print(f"{label}: {count} clips add {spent[-1]:.3f} s to {rest:.2f} s, {spent[-1] / rest:.1%}")


@contextmanager
def _browser() -> Iterator[Page]:
    with tempfile.TemporaryDirectory() as profile, start_browser(Path(profile)) as browser:
        page = Page(browser)
        page.resize(1920, 1080)
        yield page
        if complaints := page.complaints():
            raise SystemExit(complaints)


def _timed(page: Page, action: str, until: str = "true") -> float:
    return page.browser.execute_async_script(_TIMED.format(action=action, until=until))


def _spread(label: str, times: Sequence[float]) -> None:
    print(f"{label}: median {median(times):.0f} ms, at most {max(times):.0f}, of {len(times)}")


def view(args: argparse.Namespace) -> None:
    results = wmscore.load(args.dir / "out")
    names, ids = results.run["checkpoints"], sorted(set(results.samples["sample"].to_pylist()))
    in_file = {(clip["sample"], *sorted(clip["checkpoints"])) for clip in results.exhibits["clips"]}
    tiles, remark = "document.getElementById('tiles')", "document.getElementById('clip-remark').textContent"
    with serving(args.dir / "out") as port, _browser() as page:
        page.open(f"http://127.0.0.1:{port}/", "#at=watch").picture()
        for label, sides in (
            ("one checkpoint", [[n] for n in names[:3]]),
            ("two", [[n, names[-2]] for n in names[:3]]),
        ):
            wanted = [(id, side) for id, side in product(ids, sides) if (id, *sorted(side)) not in in_file]
            addresses = [
                f"clip={id}&{'&'.join(f'of={name}' for name in side)}&on=psnr" for id, side in wanted
            ]
            times = [
                [
                    _timed(
                        page,
                        f"delete {tiles}.dataset.frame; location.hash = '{each}'",
                        f"{tiles}.dataset.frame",
                    ),
                    _timed(page, "", f"{tiles}.dataset.frame && !{remark}.startsWith('Frames')"),
                ]
                for each in addresses
            ]
            _spread(f"{label}, to the first picture", [first for first, _ in times])
            _spread(f"{label}, to the whole clip", [sum(both) for both in times])


def random_results(errors: Mapping[str, float], samples: int, metrics: str) -> wmscore.Results:
    made = make_sweep({}, episodes=0)
    made.samples, made.metrics = SAMPLES[:samples], [VIDEO_METRICS.built_in[n] for n in metrics.split(",")]
    made.run["metrics"] = dict.fromkeys(metrics.split(","), made.run["metrics"]["psnr"])
    rng = np.random.default_rng(0)
    real, ramp = rng.normal(size=(samples, 1, 16)), np.r_[np.nan, np.linspace(0.5, 1.5, 48)]
    path = np.linspace(0, 1, 49)[:, None] * [0, 0, 1.5]
    for (name, error), (i, sample) in product(
        {**errors, FROZEN: 6, REFERENCE: 0}.items(), enumerate(made.samples)
    ):
        made.outcomes[name, sample.id] = Outcome("ok")
        for metric in made.metrics:
            sizes = error * (0.5 + i / samples) * rng.lognormal(0, 0.1, len(metric.columns) + 1)
            scores: dict[str, Any] = {}
            for column, size in zip(metric.columns, sizes, strict=False):
                events = {"rate": float(size > 5), "share": 20.0 if size > 5 else Null("none")}
                scores[column.name] = events.get(
                    column.summary, 30 - size if column.better == "higher" else size / 20
                )
            frames = {c.name: scores[c.name] * ramp for c in metric.columns[:2] if c.summary == "mean"}
            arrays = {
                s.array: real[i] + 0.2 * sizes[-1] * rng.normal(1, 1, (1, 16)) for s in metric.feature_sets
            }
            paths = path, path + path[:, ::-1] ** 2 * sizes[-1] / 20
            arrays |= dict(zip(metric.camera_paths, paths, strict=False))
            made.records[name, metric.name, sample.id] = Record(scores, frames, arrays)
    return made.results()


def scale(args: argparse.Namespace) -> None:
    out = args.dir / f"scale-{args.checkpoints}x{args.samples}-{len(args.metrics.split(','))}"
    if not (out / "run.json").exists():
        errors = {f"step_{i}000": 1 + 4 / i**0.5 + 0.2 * (i % 7 == 0) for i in range(1, args.checkpoints + 1)}
        results = random_results(errors, args.samples, args.metrics)
        filmed = [clip["video"] for clip in wmscore.load(args.dir / "out").exhibits["clips"]]
        videos = {count: cycle([v for v in filmed if len(v["tiles"]) == count]) for count in (1, 2)}
        clips = [
            clip | {"video": next(videos[len(clip["checkpoints"])])} for clip in results.exhibits["clips"]
        ]
        replace(results, exhibits={**results.exhibits, "clips": clips}).save(out)
    results, started = wmscore.load(out), time.perf_counter()
    html = report_files(results)["report.html"]
    seconds = time.perf_counter() - started
    (out / "report.html").write_bytes(html)
    clips = len(results.exhibits["clips"])
    print(
        f"{len(results.scores)} scores and {clips} clips: {len(html) / 1e6:.1f} MB, made in {seconds:.1f} s"
    )

    def click(selector: str) -> str:
        return f"document.querySelector('{selector}').click()"

    def select(id: str, index: int) -> str:
        found = f"document.getElementById('{id}')"
        return f"{found}.selectedIndex = {index}; {found}.dispatchEvent(new Event('change'))"

    with _browser() as page:
        opened = []
        for _ in range(3):
            page.open(out)
            _timed(page, "", "document.getElementById('tiles').dataset.frame")
            opened.append(page.value("performance.now()"))
        _spread("open, to the first clip's picture", opened)
        left_out = page.value("JSON.parse(document.getElementById('data').textContent).leftOut")
        print("parts left out:", dict(Counter(name.split()[0] for name in left_out)))
        picks = [click(f"#chooser label:nth-child({i}) input") for i in (1, 30, 60)]
        picks += [click(f"[data-choose={name}]") for name in ("contenders", "found", "all")]
        choices = {
            "checkpoints": picks,
            "a pair or a score": [select(id, i) for id in ("b", "a", "score", "split") for i in (3, 5)],
            "a sort": [
                click(f"#{id} th:nth-child(3)") for id in ("leaderboard", "scores", "clips") for _ in "12"
            ],
        }
        for label, actions in choices.items():
            times: list[float] = []
            for place in ("leaderboard", "compare", "training", "scores"):
                _timed(page, f"document.getElementById('{place}').scrollIntoView()")
                time.sleep(0.5)
                times += [_timed(page, action) for action in actions]
            _spread(f"choosing {label}", times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    for command, places, defaults in (
        (
            sweep,
            ("clips", "weights"),
            {"samples": 4, "checkpoints": 8, "metrics": "motion,psnr,ssim,lpips,tlpips,fvd,fid"},
        ),
        (view, (), {}),
        (scale, (), {"samples": 240, "checkpoints": 100, "metrics": EVERY_METRIC}),
    ):
        own = commands.add_parser(command.__name__)
        own.set_defaults(command=command)
        for name in (*places, "dir"):
            own.add_argument(name, type=lambda text: Path(text).resolve())
        for name, default in defaults.items():
            own.add_argument(f"--{name}", type=type(default), default=default)
    args = parser.parse_args()
    args.command(args)


if __name__ == "__main__":
    main()
